package interop

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
)

// figures are those of the shared data's index, which were computed with py-trie.
type figures struct {
	Root                          string
	Accounts, Slots, Nodes, Codes int
	NodesByPath                   int `json:"nodes_by_path"`
}

func figuresOf(state string) figures {
	var index map[string]figures
	check(json.Unmarshal(must(os.ReadFile(sharedState("index.json"))), &index))
	return index[state]
}

func allocationOf(state string) types.GenesisAlloc {
	file := must(os.Open(sharedState(state)))
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(state, ".gz") {
		text = must(gzip.NewReader(file))
	}
	var genesis struct{ Alloc types.GenesisAlloc }
	check(json.NewDecoder(text).Decode(&genesis))
	return genesis.Alloc
}

// ethtestGeth gives a stopped geth at the head of go-ethereum's own protocol test chain.
func ethtestGeth(t *testing.T, scheme string) *geth {
	return fromTemplate(t, scheme, "ethtest", func() *geth {
		g := initGeth(t, scheme, sharedState("geth-ethtest/genesis.json"), "--cache.preimages")
		g.run("--cache.preimages", "import", "--nocompaction", sharedState("geth-ethtest/chain.rlp.gz")).exits(0)
		return g
	})
}

// healed waits for a heal, and checks its root with a fresh walk.
func (r reknit) healed(heal *process, root string) report {
	r.t.Helper()
	result := heal.exits(0).report()
	equal(r.t, "the healed root", result.Root, root)
	equal(r.t, "complete", result.Complete, true)
	equal(r.t, "complete in a fresh walk", r.succeeds("state", "verify", "--root", root).Complete, true)
	return result
}

func healsExactly(t *testing.T, g *geth, want figures) {
	r := newReknit(t)
	result := r.healed(r.run("heal", "--root", want.Root, "--peer", g.enode.URLv4()), want.Root)
	equal(t, "nodes healed", result.NodesHealed, want.Nodes)
	equal(t, "codes healed", result.CodesHealed, want.Codes)
}

func TestGethServesRealAllocations(t *testing.T) {
	for _, state := range []string{"mainnet.json.gz", "zora.json.gz", "inline.json"} {
		t.Run(state, func(t *testing.T) {
			inBothSchemes(t, func(t *testing.T, scheme string) {
				healsExactly(t, newGeth(t, scheme, genesisOf(allocationOf(state))).start(), figuresOf(state))
			})
		})
	}
}

func TestGethServesAnImportedChain(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		healsExactly(t, ethtestGeth(t, scheme).start(), figuresOf("geth-ethtest/headstate.json.gz"))
	})
}

func TestGethServesALargeStateAcrossARestart(t *testing.T) {
	alloc := population(200_000)
	alloc[busy] = contract(4000, 20_000)
	genesis := writeFile(t, "genesis.json", must(json.Marshal(genesisOf(alloc))))
	inBothSchemes(t, func(t *testing.T, scheme string) {
		g := initGeth(t, scheme, genesis).start()
		root, relay, r := g.headRoot(), newRelay(t, g, 4<<20), newReknit(t)
		heal := r.run("heal", "--root", root, "--peer", relay.enode, "--give-up-after", "4m")
		heal.until("the middle of the heal", relay.isHolding)
		g.stop()
		relay.release()
		heal.logged("peer unavailable")
		relay.target.Store(g.start().peerAddress())
		t.Logf("healed %d nodes", r.healed(heal, root).NodesHealed)
	})
}

func TestGethLacksTheRoot(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		g := newGeth(t, scheme, genesisOf(population(10))).start()
		heal := newReknit(t).run("heal", "--root", word(1).Hex(), "--peer", g.enode.URLv4(), "--give-up-after", "3s")
		result := heal.exits(3).report()
		equal(t, "complete", result.Complete, false)
		equal(t, "nodes healed", result.NodesHealed, 0)
	})
}

func TestGethThatIsOfNoUseIsExplained(t *testing.T) {
	stopped := newGeth(t, rawdb.HashScheme, genesisOf(population(10)))
	for flag, words := range map[string]string{
		"--maxpeers=0":     "too many peers",
		"--snapshot=false": "does not offer snap/1",
	} {
		g := stopped.copy(t).start(flag)
		newReknit(t).run("heal", "--root", g.headRoot(), "--peer", g.enode.URLv4()).logged(words)
	}
}

func TestGethAndAReknitPeerMix(t *testing.T) {
	t.Parallel()
	// Neither is enough alone: the reknit peer lacks nodes, and geth lacks a code.
	want, alloc, holed := figuresOf("zora.json.gz"), allocationOf("zora.json.gz"), newReknit(t)
	holed.succeeds("state", "import", sharedState("zora.json.gz"))
	holed.succeeds("dev", "damage", "--drop", "20", "--corrupt", "5", "--seed", "1")
	g := newGeth(t, rawdb.PathScheme, genesisOf(alloc))
	g.damage(want.Root, func(v *vandal) {
		v.dropCode(alloc[common.HexToAddress("0x4200000000000000000000000000000000000006")].Code)
	})
	r := newReknit(t)
	heal := r.run("heal", "--root", want.Root, "--peer", g.start().enode.URLv4(), "--peer", holed.serve())
	result := r.healed(heal, want.Root)
	equal(t, "nodes and codes healed", [2]int{result.NodesHealed, result.CodesHealed}, [2]int{want.Nodes, want.Codes})
}

func TestGethIsFollowedWhileItImportsBlocks(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		chain, g := testChain(), gethAt(t, scheme, 10).start()
		relay, r := newRelay(t, g, 32<<10), newReknit(t)
		heal := r.run("heal", "--follow", g.rpcURL, "--peer", relay.enode, "--give-up-after", "4m")
		// Each step takes the last root beyond the 128 that geth keeps.
		for _, step := range [][2]int{{10, 150}, {150, 290}} {
			relay.allowance.Store(32 << 10)
			heal.until("the middle of the heal", relay.isHolding)
			heal.pausedFor(func() { g.importLive(chain.export(t, step[0], step[1])) })
			heal.logged(chain.root(step[1]))
		}
		relay.release()
		r.healed(heal, chain.root(290))
	})
}

func TestGethIsFollowedByARunningNode(t *testing.T) {
	t.Parallel()
	chain, g, r := testChain(), gethAt(t, rawdb.PathScheme, 10).start(), newReknit(t)
	node := r.start("--follow", g.rpcURL, "--peer", g.enode.URLv4())
	node.logged(chain.root(10) + ".*Complete")
	node.pausedFor(func() { g.importLive(chain.export(t, 10, 150)) })
	node.logged(chain.root(150) + ".*Complete")
	node.stop()
	equal(t, "complete", r.succeeds("state", "verify", "--root", chain.root(150)).Complete, true)
}
