package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/beacon/engine"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/ethdb"
	gethnode "github.com/ethereum/go-ethereum/node"
	"github.com/ethereum/go-ethereum/rpc"

	"reknit/interop/geth/fixture"
)

const (
	// youthHeight is where a node with a past was last stopped before its final run.
	youthHeight = 160
	// prunedBefore is the oldest block of a pruned node that has a body.
	prunedBefore = 10
)

// past is the life of a node: a youth of some kind, a restart, more blocks, and a stop.
type past struct {
	kind, scheme string
	isKilled     bool
}

var kindsOfPast = []string{"plain", "snap-synced", "archive", "pruned", "upgraded", "cold disk"}

// manyTables is the node on which the share of mended harms is measured.
var manyTables = past{kind: "many tables", scheme: rawdb.PathScheme}

func allPasts() (pasts []past) {
	for _, kind := range kindsOfPast {
		for _, scheme := range []string{rawdb.PathScheme, rawdb.HashScheme} {
			pasts = append(pasts, past{kind, scheme, false}, past{kind, scheme, true})
		}
	}
	if testing.Short() {
		// One of each kind, in both schemes and with both ends among them.
		return []past{pasts[1], pasts[4], pasts[8], pasts[14], pasts[19], pasts[20]}
	}
	return pasts
}

func (p past) String() string {
	if p.isKilled {
		return fmt.Sprint(p.kind, ",", p.scheme, ",killed")
	}
	return fmt.Sprint(p.kind, ",", p.scheme, ",stopped")
}

func (p past) story() story {
	if p == manyTables {
		return crowded()
	}
	return lively()
}

func (p past) engine() string {
	switch p.kind {
	case "upgraded":
		return fixture.LevelDB
	case "cold disk":
		return fixture.PebbleV1
	}
	return fixture.PebbleV2
}

// finalHeight is the newest block that gets frozen. With the higher one a crash erases blocks.
func (p past) finalHeight() int {
	if p.kind == "plain" || p.kind == "upgraded" {
		return frozenHeight
	}
	return 20
}

func (p past) youth(t *testing.T) patient {
	return patient{engine: p.engine(), geth: fromTemplate(t, p.scheme, "youth-"+p.kind, func() *geth {
		s := p.story()
		g := emptyGeth(t, setup{
			scheme: p.scheme, isOld: p.kind == "upgraded", isArchive: p.kind == "archive", hasColdDisk: p.kind == "cold disk",
			// The index of logs can start after a pruning only at a public network's checkpoints.
			indexesLogs: p.kind != "pruned",
			rollsBack:   p.scheme == rawdb.PathScheme && !slices.Contains([]string{"snap-synced", "pruned", "archive"}, p.kind),
		})
		if !g.isOld {
			check(must(fixture.Open(p.engine(), g.dir, smallCacheMiB)).Close())
		}
		genesis := bytes.Replace(must(json.Marshal(s.genesis)), []byte(`"chainId"`), []byte(`"terminalTotalDifficultyPassed":true,"chainId"`), 1)
		g.run("--db.engine", strings.Split(p.engine(), "-")[0], "init", writeFile(t, "genesis.json", genesis)).exits(0)

		if p.kind == "snap-synced" {
			g.snapSync(past{kind: "plain", scheme: rawdb.PathScheme}.youth(t).start(), s.blocks[youthHeight-1].Hash())
			return g
		}
		g.start(g.unbuffered()...).importLive(s.export(t, 0, youthHeight))
		g.finalize(s.blocks[youthHeight-1].Hash(), s.blocks[p.finalHeight()-1].Hash())
		g.stop()
		if g.isOld {
			spawn(t, env("OLD_FREEZE_BIN"), fixture.Chaindata(g.dir), fmt.Sprint(youthHeight-p.finalHeight())).exits(0)
			g.isOld = false
			// The new geth discards the old one's journal, and executes those blocks again.
			g.start(g.unbuffered()...).importLive(s.export(t, g.height(), youthHeight+1))
			g.finalize(s.blocks[youthHeight].Hash(), s.blocks[p.finalHeight()-1].Hash())
			g.stop()
		}
		if p.kind == "pruned" {
			patient{g, p.engine()}.prune()
		}
		return g
	})}
}

// unbuffered has the path scheme write each state that leaves the journal, as a large node soon does.
func (g *geth) unbuffered() []string {
	if g.scheme == rawdb.PathScheme {
		return []string{"--cache.gc", "0"}
	}
	return nil
}

// node gives a copy of the node that has had this past.
func (p past) node(t *testing.T) patient {
	return patient{engine: p.engine(), geth: fromTemplate(t, p.scheme, p.String(), func() *geth {
		s, g := p.story(), p.youth(t)
		g.start(g.unbuffered()...).awaitFrozen(p.finalHeight())
		g.importLive(s.export(t, g.height(), headHeight))
		g.awaitIndexes()
		if p.isKilled {
			g.node.kill()
		} else {
			g.stop()
		}
		if p == manyTables {
			g.spreadOverTables()
		}
		return g.geth
	})}
}

// awaitFrozen is for a geth that has just started, which is when it freezes its final blocks.
func (g *geth) awaitFrozen(height int) {
	g.node.until("freezing", func() bool {
		var frozen int
		var stored hexutil.Bytes
		canonical := slices.Concat([]byte("h"), word(height).Bytes()[24:], []byte("n"))
		return g.call(&frozen, "debug_dbAncients") == nil && frozen > height && g.call(&stored, "debug_dbGet", hexutil.Encode(canonical)) != nil
	})
}

func (g *geth) awaitIndexes() {
	g.node.until("indexing", func() bool {
		var isSyncing bool
		return g.call(&isSyncing, "eth_syncing") == nil && !isSyncing
	})
	// The index of logs tells of its progress only by its marker.
	g.node.until("indexing logs", func() bool {
		var marker hexutil.Bytes
		return !g.indexesLogs || g.call(&marker, "debug_dbGet", "fm-R") == nil && bytes.Contains(marker, []byte{0x81, headHeight + 1})
	})
}

// prune drops old bodies and receipts as `geth prune-history` does, which knows only public networks.
// In the hash scheme it prunes the state too.
func (p patient) prune() {
	if p.scheme == rawdb.HashScheme {
		p.run("snapshot", "prune-state", "--bloomfilter.size", "256").exits(0)
	}
	p.edit(func(db ethdb.Database) {
		check(db.(interface{ Freeze() error }).Freeze())
		must(db.TruncateTail(rawdb.ChainFreezerBlockDataGroup, prunedBefore))
		rawdb.PruneTransactionIndex(db, prunedBefore)
	})
}

// spreadOverTables compacts the database into tables as small, beside its size, as a real node's.
func (p patient) spreadOverTables() {
	p.forgetGenesisState()
	fixture.Spread(p.dir, 48<<10, smallCacheMiB)
}

// consensusClient speaks to a running geth's engine API.
func (g *geth) consensusClient() *rpc.Client {
	secret := common.FromHex(string(must(os.ReadFile(g.dir + "/geth/jwtsecret"))))
	url := "http://" + g.node.logged(`HTTP server started +endpoint=(\S+) +auth=true`)[1]
	return must(rpc.DialOptions(g.t.Context(), url, rpc.WithHTTPAuth(gethnode.NewJWTAuth([32]byte(secret)))))
}

func (g *geth) finalize(head, final common.Hash) {
	client := g.consensusClient()
	defer client.Close()
	check(client.Call(nil, "engine_forkchoiceUpdatedV2", engine.ForkchoiceStateV1{HeadBlockHash: head, SafeBlockHash: final, FinalizedBlockHash: final}, nil))
}

// snapSync runs a new geth until it has synced from `peer` up to youthHeight.
func (g *geth) snapSync(peer *geth, head common.Hash) {
	g.start("--syncmode", "snap")
	check(g.call(nil, "admin_addPeer", peer.enode.URLv4()))
	client := g.consensusClient()
	defer client.Close()
	blocks := lively().blocks
	check(client.Call(nil, "engine_newPayloadV2", engine.BlockToExecutableData(blocks[youthHeight-1], nil, nil, nil).ExecutionPayload))
	g.finalize(head, common.Hash{})
	g.node.until("the end of the sync", func() bool {
		_, afterPivot, _ := strings.Cut(g.node.stderr.String(), "Committed new head block")
		return strings.Contains(afterPivot, "Generated") && g.headRoot() == lively().root(youthHeight)
	})
	g.finalize(head, blocks[19].Hash())
	g.stop()
	peer.stop()
}

// record is what is known of a sound node with a past.
type record struct {
	// examination has what even a sound one lacks, such as pruned blocks.
	examination
	verdict verdict
	// now and before are its keys, and those of its youth.
	now, before entries
}

var records sync.Map

func (p past) record(t *testing.T) record {
	read, _ := records.LoadOrStore(p, sync.OnceValue(func() record {
		node := p.node(t)
		found := record{verdict: node.finds(faultCounts{}), now: node.contents(), before: p.youth(t).contents()}
		found.examination = node.examine(p.story())
		return found
	}))
	return read.(func() record)()
}
