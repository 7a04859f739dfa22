package privval

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/types"
)

var blocks = flag.Int64("blocks", 10_000, "how many blocks the network makes under faults")

// quickBlocks waits only while a validator is missing, so that a node that has fallen behind catches up.
func quickBlocks(c *config.ConsensusConfig) {
	c.SkipTimeoutCommit, c.TimeoutCommit, c.TimeoutPropose = true, 400*time.Millisecond, time.Second
	c.TimeoutPrevote, c.TimeoutPrecommit = 100*time.Millisecond, 100*time.Millisecond
}

// contradict keeps asking for another block at the place that was signed last.
func contradict(n *network, signer types.PrivValidator, asked *atomic.Int64) {
	for n.t.Context().Err() == nil {
		n.ledger.Lock()
		at := n.ledger.latest
		n.ledger.Unlock()
		request{height: at.height, round: at.round, kind: at.kind, block: 7, time: noon}.ask(witness{signer, n.ledger})
		asked.Add(1)
		time.Sleep(100 * time.Millisecond)
	}
}

func TestNoFaultMakesItSignTwice(t *testing.T) {
	r := found(t, 4, 2)
	r.relayed = true
	var signers, contrary []types.PrivValidator
	for index, scheme := range []string{"tcp", "unix"} {
		signers = append(signers, r.serve(r.coordinators[index], scheme))
		contrary = append(contrary, r.serve(r.coordinators[index], "unix"))
	}
	n := startNetwork(r, r.keygen(), quickBlocks, signers...)
	var contradictions atomic.Int64
	for _, signer := range contrary {
		go contradict(n, signer, &contradictions)
	}

	random := rand.New(rand.NewPCG(uint64(*firstSeed), 2))
	guardians := func(count int) (some []*member) {
		for _, index := range random.Perm(4)[:count] {
			some = append(some, r.guardians[index])
		}
		return some
	}
	coordinator := func() []*member { return []*member{r.coordinators[random.IntN(2)]} }
	outage := func(members []*member, begin, end func(*member)) {
		for _, m := range members {
			begin(m)
		}
		n.awaitBlocks(1 + random.Int64N(12))
		for _, m := range members {
			end(m)
		}
	}
	kill := func(members []*member) { outage(members, (*member).kill, r.start) }
	cut := func(members []*member) {
		outage(members, func(m *member) { m.isCut.Store(true) }, func(m *member) { m.isCut.Store(false) })
	}
	restore := func(members []*member) { outage(members, func(m *member) { m.restoreState("recent") }, r.start) }
	copyAll := func() {
		for _, m := range r.members() {
			m.copyState("recent")
			if _, err := os.Stat(m.dir + ".first"); err != nil {
				m.copyState("first")
			}
		}
	}
	faults := []struct {
		name  string
		cause func()
	}{
		{"kill a guardian", func() { kill(guardians(1)) }},
		{"restore two guardians and the coordinators", func() {
			members := append(guardians(2), r.coordinators...)
			outage(members, func(m *member) { m.restoreState("recent") }, func(m *member) {
				// The other two are no threshold, so one needs its owner's word.
				if m == members[0] {
					m.ok("set-mark", fmt.Sprint(n.height()+1))
				}
				r.start(m)
			})
		}},
		{"cut off a coordinator", func() { cut(coordinator()) }},
		{"replace a guardian that was restored to its first copy", func() {
			index := random.IntN(4)
			r.guardians[index].restoreState("first")
			r.start(r.guardians[index])
			r.replaceGuardian(index)
			copyAll()
		}},
		{"cut off a guardian", func() { cut(guardians(1)) }},
		{"replace the coordinator", func() { r.replaceCoordinator(); r.awaitReady(); copyAll() }},
		{"kill a coordinator", func() { kill(coordinator()) }},
		{"restore a guardian", func() { restore(guardians(1)) }},
		{"cut off two guardians", func() { cut(guardians(2)) }},
		{"kill everything", func() { kill(r.members()) }},
		{"refresh the shares", func() { r.coordinators[0].ok("refresh"); r.awaitReady(); copyAll() }},
		{"delete a mark", func() {
			outage(guardians(1), func(m *member) {
				m.kill()
				check(os.Remove(filepath.Join(m.dir, "guardian", "mark")))
			}, r.start)
		}},
	}
	copyAll()
	caused, began := map[string]int{}, time.Now()
	for turn := 0; n.height() < *blocks && !t.Failed(); turn++ {
		fault := faults[turn%len(faults)]
		t.Logf("%4.0fs, block %d: %s", time.Since(began).Seconds(), n.height(), fault.name)
		fault.cause()
		caused[fault.name]++
		r.awaitReady()
		n.awaitSigning()
		n.awaitBlocks(random.Int64N(1 + *blocks/50))
	}
	n.expectNoEvidence()
	n.ledger.Lock()
	defer n.ledger.Unlock()
	t.Logf("%d blocks, of which the validator missed %d; %d places signed; %d contradictions asked for; faults: %v",
		n.height(), n.missed(1, n.height()), len(n.ledger.signed), contradictions.Load(), caused)
}

// Blocks come at CometBFT's default pace.
func TestWhatEachFaultCosts(t *testing.T) {
	t.Parallel()
	r := found(t, 4, 2)
	signers := []types.PrivValidator{r.serve(r.coordinators[0], "tcp"), r.serve(r.coordinators[1], "tcp")}
	n := startNetwork(r, r.keygen(), func(*config.ConsensusConfig) {}, signers...)
	for _, m := range r.guardians[:2] {
		n.expectCost("a guardian that hangs", 0, m.pause)
		m.resume()
		r.awaitReady()
	}
	n.expectCost("a guardian that is killed", 0, r.guardians[2].kill)
	n.expectCost("replacing it", 3, func() { r.replaceGuardian(2) })
	n.expectCost("a refresh", 3, func() { r.coordinators[0].ok("refresh") })
	n.expectCost("a coordinator that hangs", 3, r.coordinators[0].pause)
	r.coordinators[0].resume()
	r.awaitReady()
	n.expectCost("a coordinator that is killed", 3, r.coordinators[0].kill)
	// A node cannot stop while it waits for its signer.
	r.start(r.coordinators[0])
}

func TestAStandbyTakesOverASingleNode(t *testing.T) {
	t.Parallel()
	r := found(t, 4, 2)
	signer := r.serve(r.coordinators[0], "tcp")
	r.coordinators[1].privval = r.coordinators[0].privval
	n := startNetwork(r, r.keygen(), func(*config.ConsensusConfig) {}, signer)
	serving := r.coordinators[0]
	if serving.metric("validator_nodes_served") == 0 {
		serving = r.coordinators[1]
	}
	n.expectCost("losing the node's signer", 3, serving.kill)
}

func (n *network) expectCost(fault string, most int, cause func()) {
	n.t.Helper()
	from := n.height()
	cause()
	n.awaitBlocks(1)
	n.awaitSigning()
	missed := n.missed(from, n.height())
	n.t.Logf("%s costs %d blocks", fault, missed)
	if missed > most {
		n.t.Errorf("that is more than %d", most)
	}
}
