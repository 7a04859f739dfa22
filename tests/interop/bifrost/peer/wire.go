// Package peer plays Bifrost's side of attestation state sync against a reknit binary.
// It needs only the standard library; each go-libp2p release plugs in through Node.
package peer

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"time"
)

// Protocol is Bifrost's state-sync protocol.
const Protocol = "/p2p/attestation-state/v2"

const (
	maxFrame     = 20_000_000
	frameTimeout = 40 * time.Second
)

// Stream is a libp2p stream.
type Stream interface {
	io.ReadWriter
	CloseWrite() error
	Reset() error
	SetDeadline(time.Time) error
}

// Node is a libp2p host with a secp256k1 identity.
type Node interface {
	// Addr is its loopback address, with its peer id.
	Addr() string
	Handle(func(remote string, stream Stream))
	Open(addr string) (Stream, error)
	// Connections names the open connections.
	Connections() []string
	// Sign gives the compressed public key, and a DER signature of the payload's SHA-256.
	Sign(payload []byte) (key, der []byte)
	Close() error
}

// Version is how a Bifrost release behaves.
type Version struct {
	Name    string
	Bounded bool
	// ImportTime is how long a bounded receiver takes over each batch before it reads on.
	ImportTime time.Duration
}

var (
	baseline = Version{Name: "baseline"}
	bounded  = Version{Name: "bounded", Bounded: true, ImportTime: 200 * time.Millisecond}
)

// conn keeps its first error and does nothing after it, so that an exchange reads as its table.
type conn struct {
	Stream
	err error
}

func u32(n int) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(n)) }

func join(parts ...[]byte) []byte { return bytes.Join(parts, nil) }

func (c *conn) require(holds bool, format string, args ...any) {
	if c.err == nil && !holds {
		c.err = fmt.Errorf(format, args...)
	}
}

func (c *conn) send(parts ...[]byte) {
	if c.err == nil {
		payload := join(parts...)
		_ = c.SetDeadline(time.Now().Add(frameTimeout))
		_, c.err = c.Write(join(u32(len(payload)), payload))
	}
}

// receive makes a new buffered reader for each frame, as the baseline does, and fails where the
// baseline would lose bytes. It first pauses, so that bytes sent early have arrived.
func (c *conn) receive() []byte {
	if c.err != nil {
		return nil
	}
	time.Sleep(5 * time.Millisecond)
	_ = c.SetDeadline(time.Now().Add(frameTimeout))
	reader := bufio.NewReader(c.Stream)
	var length uint32
	c.err = binary.Read(reader, binary.LittleEndian, &length)
	c.require(length <= maxFrame, "a frame of %d bytes", length)
	if c.err != nil {
		return nil
	}
	payload := make([]byte, length)
	_, c.err = io.ReadFull(reader, payload)
	c.require(reader.Buffered() == 0, "bytes were sent ahead of an ACK")
	return payload
}

func (c *conn) expect(parts ...[]byte) {
	got := c.receive()
	c.require(bytes.Equal(got, join(parts...)), "expected %q, got %q", join(parts...), got)
}

// number reads a frame of this prefix and one integer.
func (c *conn) number(prefix ...[]byte) int {
	got := c.receive()
	rest, found := bytes.CutPrefix(got, join(prefix...))
	c.require(found && len(rest) == 4, "expected %q and a number, got %q", join(prefix...), got)
	if c.err != nil {
		return 0
	}
	return int(binary.LittleEndian.Uint32(rest))
}

// finish half-closes and resets 10 s later, after a failure too. After a success it also wants a
// clean end from the other side.
func (c *conn) finish() error {
	closeErr := c.CloseWrite()
	if c.err == nil {
		rest, err := io.ReadAll(c.Stream)
		c.require(closeErr == nil, "cannot close the stream: %v", closeErr)
		c.require(err == nil && len(rest) == 0, "the stream did not end cleanly: %v, %q", err, rest)
	}
	time.AfterFunc(10*time.Second, func() { _ = c.Reset() })
	return c.err
}

// serve sends a snapshot. It is slow to read the last word, which a reset would discard.
func serve(stream Stream, batches [][]byte) error {
	c := conn{Stream: stream}
	c.expect([]byte{1})
	c.send([]byte{2}, u32(len(batches)))
	if len(batches) > 0 {
		c.expect([]byte("ack_begin"))
		for index, batch := range batches {
			c.send([]byte{3}, u32(index), u32(len(batch)))
			c.expect([]byte("ack_header"))
			c.send([]byte{4}, batch)
			c.expect([]byte("ack_data"))
		}
		c.send([]byte{5})
	}
	time.Sleep(700 * time.Millisecond)
	c.expect([]byte("done"))
	return c.finish()
}

// request asks for a snapshot and stops at its batch count, which holds an export slot.
func request(node Node, addr string) (*conn, int) {
	stream, err := node.Open(addr)
	c := &conn{Stream: stream, err: err}
	c.send([]byte{1})
	return c, c.number([]byte{2})
}

// download takes the batches that request announced.
func (v Version) download(c *conn, count int) ([][]byte, error) {
	if c.err != nil {
		return nil, c.err
	}
	var batches [][]byte
	c.require(!v.Bounded || count <= 1000, "%d batches", count)
	if count > 0 {
		c.send([]byte("ack_begin"))
		for index := 0; index < count && c.err == nil; index++ {
			length := c.number([]byte{3}, u32(index))
			c.send([]byte("ack_header"))
			batch, found := bytes.CutPrefix(c.receive(), []byte{4})
			c.require(found && len(batch) == length, "batch %d is not as announced", index)
			batches = append(batches, batch)
			c.require(!v.Bounded || withinBounds(batches), "the snapshot is over a bounded limit")
			c.send([]byte("ack_data"))
			time.Sleep(v.ImportTime)
		}
		c.expect([]byte{5})
	}
	c.send([]byte("done"))
	return batches, c.finish()
}
