package peer

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

type suite struct {
	work    string
	newNode func() Node
	// snapshots has the mainnet vectors, and a sample of many batches.
	snapshots map[string][][]byte
}

// Run plays every scenario with nodes from newNode, and exits with 1 if any fails.
func Run(release string, newNode func() Node) {
	s := suite{work: must(os.MkdirTemp("", "bifrost")), newNode: newNode}
	signers := make([]Node, 130)
	for i := range signers {
		signers[i] = newNode()
	}
	vectors := must(os.ReadFile(filepath.Join(os.Getenv("REKNIT_DATA"), "attestations", "mainnet.pb")))
	s.snapshots = map[string][][]byte{"the mainnet vectors": {vectors}, "many batches": sample(signers)}
	for _, signer := range signers {
		_ = signer.Close()
	}

	var failed atomic.Bool
	play := func(name string, scenario func()) {
		defer func() {
			if fault := recover(); fault != nil {
				failed.Store(true)
				fmt.Printf("FAIL go-libp2p %s: %s: %v\n", release, name, fault)
			}
		}()
		scenario()
		fmt.Printf("ok   go-libp2p %s: %s\n", release, name)
	}
	// This one mostly waits, so it runs beside the rest.
	var quiet sync.WaitGroup
	quiet.Add(1)
	go func() {
		defer quiet.Done()
		play("one connection outlives closes, resets and 45 s of silence", s.quietConnection)
	}()
	for name, snapshot := range s.snapshots {
		play("reknit recovers "+name, func() { s.recovers(snapshot, snapshot) })
		for _, version := range []Version{baseline, bounded} {
			play(version.Name+" recovers "+name, func() { s.serves(version, snapshot) })
		}
	}
	play("reknit recovers all but the price feeds that THORNode 3.22 spoils", func() {
		s.recovers(asReleaseServes(s.snapshots["many batches"]))
	})
	play("busy, gated and dying peers are failures, never empty snapshots", s.resetsAreFailures)
	play("reknit resets a third requester and a second request", s.busy)
	play("reknit's gate resets a requester outside the active set", s.gate)
	quiet.Wait()
	_ = os.RemoveAll(s.work)
	if failed.Load() {
		os.Exit(1)
	}
}

// server is a node that answers every request with handle.
func (s suite) server(handle func(remote string, stream Stream)) Node {
	node := s.newNode()
	node.Handle(handle)
	return node
}

func same(got, want [][]byte) {
	a, b := attested(got), attested(want)
	check(maps.Equal(a, b), "%d attestations differ from the %d expected", len(a), len(b))
}

func (s suite) recovers(snapshot, verifiable [][]byte) {
	served := make(chan error, 1)
	node := s.server(func(_ string, stream Stream) { served <- serve(stream, snapshot) })
	r := newReknit(s.work, "")
	result := r.recover(node)
	check(result["completed_non_empty"] == 1.0 && result["requests"] == 1.0, "%v", result)
	// The process has exited by now, and its last word must still have been read.
	must(0, <-served)
	same(r.held(), verifiable)
}

func (s suite) serves(version Version, snapshot [][]byte) {
	r := newReknit(s.work, "")
	r.load(snapshot)
	addr, stop := r.run()
	defer stop()
	batches := must(version.download(request(s.newNode(), addr)))
	check(len(batches) > len(join(snapshot...))/10_000_000, "only %d batches", len(batches))
	same(batches, snapshot)
}

func (s suite) resetsAreFailures() {
	busy := s.server(func(_ string, stream Stream) {
		(&conn{Stream: stream}).expect([]byte{1})
		_ = stream.Reset()
	})
	empty := s.server(func(_ string, stream Stream) { _ = serve(stream, nil) })
	dying := s.server(func(_ string, stream Stream) {
		c := conn{Stream: stream}
		c.expect([]byte{1})
		c.send([]byte{2}, u32(2))
		c.expect([]byte("ack_begin"))
		_ = stream.CloseWrite()
	})
	// A bounded peer whose active list gains the requester only after its first request.
	var members sync.Map
	gated := s.server(func(remote string, stream Stream) {
		if _, member := members.LoadOrStore(remote, true); member {
			_ = serve(stream, s.snapshots["the mainnet vectors"])
		} else {
			_ = stream.Reset()
		}
	})
	result := newReknit(s.work, "").recover(busy, empty, dying, gated)
	counts := fmt.Sprint(result["requests"], result["failed"], result["completed_empty"], result["completed_non_empty"])
	check(counts == "8 5 2 1", "%v", result)
}

func (s suite) busy() {
	addr, stop := newReknit(s.work, "").run()
	defer stop()
	first, third := s.newNode(), s.newNode()
	held, count := request(first, addr)
	refused(first, addr)
	other, _ := request(s.newNode(), addr)
	must(0, other.err)
	refused(third, addr)
	must(baseline.download(held, count))
	time.Sleep(time.Second)
	must(baseline.download(request(third, addr)))
}

func refused(node Node, addr string) {
	start := time.Now()
	c, _ := request(node, addr)
	check(c.err != nil && time.Since(start) < frameTimeout/2, "not reset: %v", c.err)
}

func (s suite) gate() {
	member := s.server(func(_ string, stream Stream) { _ = stream.Reset() })
	config := fmt.Sprintf("serve_active_only = true\n[evidence_host]\nvalidators = [%q]\n", idOf(member.Addr()))
	addr, stop := newReknit(s.work, config).run()
	defer stop()
	refused(s.newNode(), addr)
	must(bounded.download(request(member, addr)))
}

// A second FIN, an idle timeout or an unanswered ping would each end the connection.
func (s suite) quietConnection() {
	vectors := s.snapshots["the mainnet vectors"]
	served := make(chan error, 1)
	node := s.server(func(_ string, stream Stream) { served <- serve(stream, vectors) })
	addr, stop := newReknit(s.work, "").run("--active", "--peer", node.Addr())
	defer stop()
	select {
	case err := <-served:
		must(0, err)
	case <-time.After(time.Minute):
		panic("reknit asked for nothing")
	}
	before := node.Connections()
	same(must(baseline.download(request(node, addr))), vectors)
	time.Sleep(45 * time.Second)
	same(must(baseline.download(request(node, addr))), vectors)
	after := node.Connections()
	check(len(before) == 1 && slices.Equal(before, after), "connections %v became %v", before, after)
}
