package interop

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/eth"
	"github.com/ethereum/go-ethereum/eth/ethconfig"
	gethnode "github.com/ethereum/go-ethereum/node"
	"github.com/ethereum/go-ethereum/p2p"
	"github.com/ethereum/go-ethereum/p2p/dnsdisc"
	"github.com/ethereum/go-ethereum/p2p/enode"
	"github.com/ethereum/go-ethereum/p2p/netutil"
	"golang.org/x/net/dns/dnsmessage"
)

// join starts it with discovery on. It knows `boot` if there is one, and none of geth's own boot
// nodes and lists. It dials nobody. Its key comes from `seed`, so the network has a fixed shape.
func (g *geth) join(seed int, boot *geth, flags ...string) *geth {
	g.t.Helper()
	bootnodes := ""
	if boot != nil {
		bootnodes = boot.record().String()
	}
	g.discovers = true
	key := word(1000 + seed).Hex()[2:]
	return g.start(append(flags, "--nodekeyhex", key, "--bootnodes", bootnodes, "--discovery.dns", "")...)
}

// record waits until that names the node's chain.
func (g *geth) record() (record *enode.Node) {
	g.node.until("a whole record", func() bool {
		var info struct{ ENR string }
		check(g.call(&info, "admin_nodeInfo"))
		record = enode.MustParse(info.ENR)
		return record.TCP() != 0
	})
	return record
}

func (g *geth) peerCount() int {
	var peers []any
	check(g.call(&peers, "admin_peers"))
	return len(peers)
}

// stranger is a geth of another chain.
func stranger(t *testing.T) *geth {
	return newGeth(t, rawdb.PathScheme, genesisOf(population(10)))
}

// embed runs geth's own node in this process, so that `adapt` can change what no flag does. With
// no `boot` its discovery is off.
func (g *geth) embed(boot *geth, adapt func(*gethnode.Node)) *enode.Node {
	network := p2p.Config{
		PrivateKey: must(crypto.ToECDSA(word(999).Bytes())), ListenAddr: "127.0.0.1:0", MaxPeers: 10,
		NetRestrict: must(netutil.ParseNetlist("127.0.0.0/8")), NoDial: true, NoDiscovery: boot == nil,
	}
	if boot != nil {
		network.DiscoveryV4, network.BootstrapNodes = true, []*enode.Node{boot.record()}
	}
	stack := must(gethnode.New(&gethnode.Config{Name: "geth", DataDir: g.dir, P2P: network}))
	g.t.Cleanup(func() { stack.Close() })
	config := ethconfig.Defaults
	config.NetworkId, config.SyncMode, config.StateScheme = 1337, ethconfig.FullSync, g.scheme
	config.DatabaseCache, config.TrieCleanCache, config.SnapshotCache = 16, 16, 16
	config.EthDiscoveryURLs, config.SnapDiscoveryURLs = nil, nil
	must(eth.New(stack, &config))
	adapt(stack)
	check(stack.Start())
	return stack.Server().Self()
}

func snap2Only(stack *gethnode.Node) {
	server := stack.Server()
	server.Protocols = slices.DeleteFunc(server.Protocols, func(protocol p2p.Protocol) bool {
		return protocol.Name == "snap" && protocol.Version == 1
	})
}

// leaver sends a number of snap replies, and then shuts its node down.
type leaver struct {
	replies atomic.Int32
}

type leavingPipe struct {
	p2p.MsgReadWriter
	*leaver
	stack *gethnode.Node
}

func (l *leaver) adapt(stack *gethnode.Node) {
	for i, protocol := range stack.Server().Protocols {
		if protocol.Name == "snap" {
			stack.Server().Protocols[i].Run = func(peer *p2p.Peer, pipe p2p.MsgReadWriter) error {
				return protocol.Run(peer, leavingPipe{pipe, l, stack})
			}
		}
	}
}

func (l *leaver) hasLeft() bool {
	return l.replies.Load() < 0
}

func (p leavingPipe) WriteMsg(message p2p.Msg) error {
	if p.replies.Add(-1) < 0 {
		go p.stack.Close()
		return errors.New("leaving")
	}
	return p.MsgReadWriter.WriteMsg(message)
}

// publish signs a list with geth's code, and serves it on loopback. It gives the list's URL, and
// reknit's settings for that server.
func publish(t *testing.T, nodes ...*enode.Node) (url, settings string) {
	const domain = "nodes.example.org"
	tree := must(dnsdisc.MakeTree(1, nodes, nil))
	url = must(tree.Sign(must(crypto.GenerateKey()), domain))
	texts := map[string]string{}
	for name, text := range tree.ToTXT(domain) {
		texts[strings.ToLower(name)+"."] = text
	}
	socket := must(net.ListenPacket("udp", "127.0.0.1:0"))
	t.Cleanup(func() { socket.Close() })
	go func() {
		for buffer := make([]byte, 1500); ; {
			length, from, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			var message dnsmessage.Message
			check(message.Unpack(buffer[:length]))
			name, text := message.Questions[0].Name, &dnsmessage.TXTResource{}
			for part := range slices.Chunk([]byte(texts[strings.ToLower(name.String())]), 200) {
				text.TXT = append(text.TXT, string(part))
			}
			header := dnsmessage.ResourceHeader{Name: name, Class: dnsmessage.ClassINET, TTL: 60}
			message.Response, message.Answers = true, []dnsmessage.Resource{{Header: header, Body: text}}
			socket.WriteTo(must(message.Pack()), from)
		}
	}()
	return url, writeFile(t, "reknit.toml", fmt.Appendf(nil, "discovery.dns_server = %q", socket.LocalAddr()))
}
