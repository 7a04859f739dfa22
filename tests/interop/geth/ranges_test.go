package interop

import (
	"encoding/json"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
)

// wideGenesis has more accounts than one range holds, and a storage trie that has too.
var wideGenesis = sync.OnceValue(func() *core.Genesis {
	alloc := population(30_000)
	alloc[busy] = contract(4000, 20_000)
	return genesisOf(alloc)
})

func wideGeth(t *testing.T, scheme string) *geth {
	return fromTemplate(t, scheme, "wide", func() *geth { return newGeth(t, scheme, wideGenesis()) })
}

// startedWide gives a running geth whose flat state is built, so that it serves ranges.
func startedWide(t *testing.T, scheme string) *geth {
	g := wideGeth(t, scheme).start()
	if scheme == rawdb.HashScheme {
		g.node.logged("Generated state snapshot")
	}
	return g
}

// leafBytes is the size of the keys alone, which no way of fetching can avoid.
func leafBytes(alloc types.GenesisAlloc) (size int64) {
	for _, account := range alloc {
		size += int64(common.HashLength * (1 + len(account.Storage)))
	}
	return size
}

type peerReport struct {
	Name, Trouble string
	Supplied      int
	Banned        bool
}

// peerAt gives what a heal that has ended says of the peer at a host and port.
func peerAt(t *testing.T, heal *process, address string) peerReport {
	t.Helper()
	var result struct{ Peers []peerReport }
	check(json.Unmarshal([]byte(heal.stdout.String()), &result))
	for _, peer := range result.Peers {
		if strings.HasSuffix(peer.Name, address) {
			return peer
		}
	}
	t.Fatalf("no peer at %s in %v", address, result.Peers)
	return peerReport{}
}

func TestGethServesRangesAcrossAKill(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		g, least := startedWide(t, scheme), leafBytes(wideGenesis().Alloc)
		root, r, first := g.headRoot(), newReknit(t), newRelay(t, g, least/2)
		node := r.start("--root", root, "--peer", first.enode)
		// By the time that a request has timed out, all that came before it is on disk.
		node.logged("did not answer in time")
		node.kill()

		const plenty = math.MaxInt32
		second := newRelay(t, g, plenty)
		result := r.healed(r.run("heal", "--root", root, "--peer", second.enode), root)
		equal(t, "resumed", result.Resumed, true)
		// Node by node, every key comes with a hash or more.
		if sent := least/2 + plenty - second.allowance.Load(); sent > least*17/10 {
			t.Fatalf("geth sent %d bytes for %d bytes of keys", sent, least)
		}
	})
}

func TestGethWithAFalseFlatStateIsNamed(t *testing.T) {
	t.Parallel()
	honest, liar := wideGeth(t, rawdb.PathScheme).start(), wideGeth(t, rawdb.PathScheme).start()
	root := honest.headRoot()
	// Ranges come from the flat state, which geth builds at its first start.
	r := newReknit(t)
	r.healed(r.run("heal", "--root", root, "--peer", liar.enode.URLv4()), root)
	liar.stop()
	liar.damage(root, func(v *vandal) {
		for n := 0; n < 30_000; n += 100 {
			rawdb.DeleteAccountSnapshot(v.db, crypto.Keccak256Hash(address(n).Bytes()))
		}
	})
	liar.start()

	r = newReknit(t)
	alone := r.run("heal", "--root", root, "--peer", liar.enode.URLv4()).exits(3)
	verdict := peerAt(t, alone, liar.peerAddress())
	equal(t, "banned", verdict.Banned, true)
	contains(t, verdict.Trouble, "range")

	both := r.run("heal", "--root", root, "--peer", liar.enode.URLv4(), "--peer", honest.enode.URLv4())
	r.healed(both, root)
	equal(t, "the honest peer is banned", peerAt(t, both, honest.peerAddress()).Banned, false)
}

func TestGethServesSnap2Alone(t *testing.T) {
	t.Parallel()
	for _, state := range []string{"zora.json.gz", "inline.json"} {
		want, r := figuresOf(state), newReknit(t)
		peer := newGeth(t, rawdb.PathScheme, genesisOf(allocationOf(state)))
		enode, root := peer.embed(nil, snap2Only).URLv4(), want.Root
		whole := r.healed(r.run("heal", "--root", root, "--peer", enode), want.Root)
		equal(t, "nodes and codes healed", [2]int{whole.NodesHealed, whole.CodesHealed}, [2]int{want.Nodes, want.Codes})

		r.succeeds("dev", "damage", "--drop", "4", "--corrupt", "2", "--seed", "1")
		holes := r.healed(r.run("heal", "--rescan", "--root", root, "--peer", enode), want.Root)
		equal(t, "single holes healed", holes.NodesHealed+holes.CodesHealed, 6)
	}
}
