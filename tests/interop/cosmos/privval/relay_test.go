package privval

import (
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"
)

var nextPort atomic.Int32

// freeAddress gives a port below those that the system hands out, so that it stays free while its
// process is down.
func freeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+(os.Getpid()*997+int(nextPort.Add(1)))%20000)
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
}

// route gives the address at which one member reaches another.
func (r *roster) route(from, to *member) string {
	if !r.relayed {
		return to.listen
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r.t.Cleanup(func() { listener.Close() })
	isCut := func() bool { return from.isCut.Load() || to.isCut.Load() }
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to.listen)
			if err != nil {
				near.Close()
				continue
			}
			go pipe(near, far, r.delay, isCut)
			go pipe(far, near, r.delay, isCut)
		}
	}()
	return listener.Addr().String()
}

// pipe delivers each piece after the delay, and holds all back while the line is cut.
func pipe(from, to net.Conn, delay time.Duration, isCut func() bool) {
	type piece struct {
		bytes []byte
		due   time.Time
	}
	pieces := make(chan piece, 4096)
	go func() {
		defer to.Close()
		for piece := range pieces {
			time.Sleep(time.Until(piece.due))
			for isCut() {
				time.Sleep(10 * time.Millisecond)
			}
			to.Write(piece.bytes)
		}
	}()
	defer close(pieces)
	for buffer := make([]byte, 1<<16); ; {
		length, err := from.Read(buffer)
		if err != nil {
			return
		}
		pieces <- piece{append([]byte(nil), buffer[:length]...), time.Now().Add(delay)}
	}
}
