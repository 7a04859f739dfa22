package interop

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/eth/protocols/snap"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/ethereum/go-ethereum/trie"
	identity "github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/security/noise"
	"github.com/multiformats/go-multistream"
)

// snapClient asks a reknit node for nodes and code, over one libp2p stream.
type snapClient struct{ stream io.ReadWriter }

// dialReknit takes /ip4/HOST/tcp/PORT/p2p/ID. It stacks the layers itself, since a whole libp2p
// host would double the build time.
func dialReknit(t *testing.T, address string) snapClient {
	parts, ctx := strings.Split(address, "/"), context.Background()
	socket := must(net.Dial("tcp", net.JoinHostPort(parts[2], parts[4])))
	t.Cleanup(func() { socket.Close() })
	key, _, err := identity.GenerateKeyPair(identity.Secp256k1, 0)
	check(err)
	check(multistream.SelectProtoOrFail(noise.ID, socket))
	secure := must(must(noise.New(noise.ID, key, nil)).SecureOutbound(ctx, socket, must(peer.Decode(parts[6]))))
	check(multistream.SelectProtoOrFail(yamux.ID, secure))
	stream := must(must(yamux.DefaultTransport.NewConn(secure, false, nil)).OpenStream(ctx))
	check(multistream.SelectProtoOrFail("/reknit/snap/1", stream))
	return snapClient{stream}
}

// askOne sends a request for one item, and gives the item, or nothing.
func (c snapClient) askOne(message byte, request ...any) []byte {
	body := append([]byte{message}, must(rlp.EncodeToBytes(request))...)
	must(c.stream.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)))
	var length uint32
	check(binary.Read(c.stream, binary.BigEndian, &length))
	body = make([]byte, length)
	must(io.ReadFull(c.stream, body))
	var reply struct {
		ID    uint64
		Items [][]byte
	}
	check(rlp.DecodeBytes(body[1:], &reply))
	if body[0] != message+1 || reply.ID != request[0] || len(reply.Items) > 1 {
		panic(fmt.Sprintf("%x is no reply to %v", body, request))
	}
	return append(reply.Items, nil)[0]
}

func TestGethTrieCodeWalksWhatReknitServes(t *testing.T) {
	const id, maxBytes = uint64(7), uint64(1 << 19)
	for _, state := range []string{"mainnet.json.gz", "zora.json.gz", "inline.json", "geth-ethtest/headstate.json.gz"} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			want, server := figuresOf(state), newReknit(t)
			server.succeeds("state", "import", sharedState(state))
			root, client := common.HexToHash(want.Root), dialReknit(t, server.serve())

			nodes, codes := nodeReader(func(owner common.Hash, path []byte, _ common.Hash) []byte {
				if owner != (common.Hash{}) {
					path = append(nibblesOf(owner), path...)
				}
				return client.askOne(snap.GetTrieNodesMsg, id, root, []trie.SyncPath{trie.NewSyncPath(path)}, maxBytes)
			}).walk(root)
			equal(t, "nodes and codes", [2]int{len(nodes), len(codes)}, [2]int{want.NodesByPath, want.Codes})
			for hash := range codes {
				code := client.askOne(snap.GetByteCodesMsg, id, []common.Hash{hash}, maxBytes)
				equal(t, "a code's hash", crypto.Keccak256Hash(code), hash)
			}
		})
	}
}
