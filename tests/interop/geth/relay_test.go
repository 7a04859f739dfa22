package interop

import (
	"io"
	"math"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// relay stands between reknit and a geth. It lets a test act at a chosen point of a heal, and
// keeps one address while the geth restarts.
type relay struct {
	enode  string
	target atomic.Value
	// allowance is how many more bytes may reach reknit.
	allowance atomic.Int64
}

func newRelay(t *testing.T, g *geth, allowance int64) *relay {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r := &relay{enode: strings.Replace(g.enode.URLv4(), g.peerAddress(), listener.Addr().String(), 1)}
	r.target.Store(g.peerAddress())
	r.allowance.Store(allowance)
	t.Cleanup(func() {
		listener.Close()
		r.release()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client)
		}
	}()
	return r
}

func (r *relay) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", r.target.Load().(string))
	if err != nil {
		return
	}
	go func() {
		io.Copy(server, client)
		server.Close()
	}()
	for buffer := make([]byte, 4096); err == nil; {
		for r.isHolding() {
			time.Sleep(5 * time.Millisecond)
		}
		var n int
		n, err = server.Read(buffer)
		r.allowance.Add(-int64(n))
		client.Write(buffer[:n])
	}
}

func (r *relay) isHolding() bool {
	return r.allowance.Load() <= 0
}

func (r *relay) release() {
	r.allowance.Store(math.MaxInt64)
}
