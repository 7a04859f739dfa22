package interop

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rpc"

	"reknit/interop/geth/fixture"
)

var (
	scrubCount  = flag.Int("scrubs", 200, "how many live checks to run")
	paceWindows = flag.Int("pace", 0, "for how many pairs of 10 s to time geth with and without a scrub")
)

// scribbler overwrites 150 slots, from a place that depends on the block.
var scribbler = common.FromHex("60965b4381436096020162" + "00ffff" + "16556001900380600257" + "00")

// busyGeth gives a geth that makes blocks as fast as it can. It writes each state to disk, and prunes
// its history and its index of transactions with each block. It freezes blocks once a minute.
func busyGeth(t *testing.T, scheme, engine string) *geth {
	g := emptyGeth(t, setup{scheme: scheme})
	g.node = g.run("--dev", "--db.engine", engine, "--cache.database", "1", "--cache.gc", "0", "--history.state", "200", "--history.transactions", "300",
		"--ipcdisable", "--http", "--http.port", "0", "--http.api", "eth,debug", "--verbosity", "3")
	g.rpcURL = "http://" + g.node.logged(`HTTP server started +endpoint=(\S+) +auth=false`)[1]
	var accounts []common.Address
	check(g.call(&accounts, "eth_accounts"))
	deployment := slices.Concat([]byte{0x60, byte(len(scribbler))}, common.FromHex("8060095f395ff3"), scribbler)
	check(g.call(nil, "eth_sendTransaction", map[string]any{"from": accounts[0], "data": hexutil.Bytes(deployment), "gas": "0x100000"}))
	g.node.until("the contract", func() bool { return g.height() > 0 })
	call := map[string]any{"from": accounts[0], "to": crypto.CreateAddress(accounts[0], 0), "gas": "0x400000"}
	go func() {
		client := must(rpc.Dial(g.rpcURL))
		for t.Context().Err() == nil && !g.node.hasEnded() {
			var before, now hexutil.Uint64
			client.Call(&before, "eth_blockNumber")
			client.Call(nil, "eth_sendTransaction", call)
			for tries := 0; tries < 500 && client.Call(&now, "eth_blockNumber") == nil && now == before; tries++ {
				time.Sleep(time.Millisecond)
			}
		}
	}()
	g.node.until("states on disk", func() bool { return g.height() > 140 })
	return g
}

func TestLiveChecksRaiseNoFalseAlarm(t *testing.T) {
	for _, node := range [][2]string{{rawdb.PathScheme, "pebble"}, {rawdb.HashScheme, "leveldb"}} {
		t.Run(fmt.Sprint(node), func(t *testing.T) {
			g, scrubber, count := busyGeth(t, node[0], node[1]), newReknit(t), *scrubCount
			if node[0] == rawdb.HashScheme {
				count /= 4
			}
			first, tables := g.height(), map[string]bool{}
			var last verdict
			for range count {
				last = scrubber.run(g.command("check", "--live")...).exits(0).verdict()
				for _, table := range must(filepath.Glob(fixture.Chaindata(g.dir) + "/*.[ls][ds][bt]")) {
					tables[table] = true
				}
			}
			equal(t, "geth running", g.node.hasEnded(), false)
			equal(t, "the checks following the chain", last.Chain.Head >= first && g.height() > first, true)
			t.Logf("%d checks during blocks %d to %d, with %d frozen and %d tables seen; the last read %d nodes", count, first, g.height(), last.Chain.Frozen, len(tables), last.NodesRead)
		})
	}
}

func TestLiveCheckFindsDamageAndLeavesNothingWhenKilled(t *testing.T) {
	p := manyTables.node(t)
	p.start()
	scrubber := newReknit(t)
	scrubber.run(p.command("check", "--live")...).exits(0)

	slow := scrubber.run(p.command("check", "--live", "--read-limit", "1MB")...)
	slow.until("a tree of links", func() bool {
		return len(must(filepath.Glob(scrubber.dir+"/check-*/moment"+fixture.Chaindata(p.dir)+"/*.sst"))) > 0
	})
	slow.kill()
	var left int64
	check(filepath.Walk(scrubber.dir, func(_ string, file os.FileInfo, err error) error {
		if file.Mode().IsRegular() {
			left += file.Size()
		}
		return err
	}))
	equal(t, "what a killed check leaves being tiny", left < 100_000, true)

	bodies := must(os.OpenFile(p.ancient("chain/bodies.0000.cdat"), os.O_WRONLY, 0))
	must(bodies.WriteAt([]byte("rot"), 2000))
	check(bodies.Close())
	run := scrubber.run(p.command("check", "--live")...).exits(3)
	equal(t, "the damaged blocks", run.verdict().Faults.Blocks > 0, true)
	contains(t, run.verdict().NextStep.Text, "If geth runs, stop it")
	equal(t, "a path of the tree showing", strings.Contains(run.stdout.String(), "/moment/"), false)
	equal(t, "geth running", p.height(), headHeight)
}

var paceLimit = flag.String("pace-limit", "20MB", "the --read-limit of the scrub whose cost is timed")

// It reports, and judges nothing: the times depend on the machine.
func TestLivePace(t *testing.T) {
	if *paceWindows == 0 {
		t.Skip("a benchmark: give -pace")
	}
	g, scrubber := busyGeth(t, rawdb.PathScheme, "pebble"), newReknit(t)
	time.Sleep(20 * time.Second)
	var blocks [2]int
	for window := range 2 * *paceWindows {
		// Without, with, with, without: so a drift of geth's own pace cancels.
		side, start, end := (window+1)/2%2, g.height(), time.Now().Add(10*time.Second)
		for side == 1 && time.Now().Before(end) {
			scrub := scrubber.run(g.command("check", "--live", "--rescan", "--read-limit", *paceLimit)...)
			select {
			case <-scrub.ended:
				scrub.exits(0)
			case <-time.After(time.Until(end)):
				scrub.kill()
			}
		}
		time.Sleep(time.Until(end))
		blocks[side] += g.height() - start
	}
	t.Logf("%d blocks alone, and %d with a scrub: %.1f%% slower", blocks[0], blocks[1], 100-100*float64(blocks[1])/float64(blocks[0]))
}
