// The scenarios on the go-libp2p that Bifrost has, with its defaults.
package main

import (
	"context"
	"fmt"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p-core/crypto"
	"github.com/libp2p/go-libp2p-core/host"
	"github.com/libp2p/go-libp2p-core/network"
	p2p "github.com/libp2p/go-libp2p-core/peer"
	"github.com/multiformats/go-multiaddr"

	"peer"
)

type node struct {
	host.Host
	key crypto.PrivKey
}

// In this release, Close ends only the writing half.
type stream struct{ network.Stream }

func (s stream) CloseWrite() error { return s.Close() }

func newNode() peer.Node {
	key, _, err := crypto.GenerateKeyPair(crypto.Secp256k1, 0)
	if err != nil {
		panic(err)
	}
	h, err := libp2p.New(context.Background(), libp2p.Identity(key), libp2p.ListenAddrStrings("/ip4/127.0.0.1/tcp/0"))
	if err != nil {
		panic(err)
	}
	return node{h, key}
}

func (n node) Addr() string { return fmt.Sprintf("%s/p2p/%s", n.Addrs()[0], n.ID()) }

func (n node) Handle(handle func(string, peer.Stream)) {
	n.SetStreamHandler(peer.Protocol, func(s network.Stream) { handle(s.Conn().RemotePeer().String(), stream{s}) })
}

func (n node) Open(addr string) (peer.Stream, error) {
	info, err := p2p.AddrInfoFromP2pAddr(multiaddr.StringCast(addr))
	if err == nil {
		err = n.Connect(context.Background(), *info)
	}
	if err != nil {
		return nil, err
	}
	s, err := n.NewStream(context.Background(), info.ID, peer.Protocol)
	return stream{s}, err
}

func (n node) Connections() (ids []string) {
	for _, conn := range n.Network().Conns() {
		ids = append(ids, conn.ID())
	}
	return ids
}

func (n node) Sign(payload []byte) (key, der []byte) {
	key, _ = n.key.GetPublic().Raw()
	der, _ = n.key.Sign(payload)
	return key, der
}

func main() { peer.Run("v0.11.0", newNode) }
