package interop

// Nodes that look odd, and are sound.

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/consensus/beacon"
	"github.com/ethereum/go-ethereum/consensus/ethash"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethdb"
	"github.com/ethereum/go-ethereum/params"

	"reknit/interop/geth/fixture"
)

func TestStartAfterACrashARestartAndACleanStopIsSound(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		p := past{kind: "cold disk", scheme: scheme, isKilled: true}.node(t)
		p.restart()
		p.startsAsPredicted()
	})
}

func TestStartOfAnUpgradedNodeIsNotMisledByItsOldDifficulties(t *testing.T) {
	t.Parallel()
	p := past{kind: "upgraded", scheme: rawdb.HashScheme}.node(t)
	p.editKeys(func(db ethdb.KeyValueStore) {
		for _, block := range lively().blocks[49:frozenHeight] {
			number := word(int(block.NumberU64())).Bytes()[24:]
			check(db.Put(slices.Concat([]byte("h"), number, block.Hash().Bytes(), []byte("t")), []byte{0x80}))
		}
	})
	usual := p.ancient("")
	p.hasColdDisk = true
	check(os.Rename(usual, p.ancient("")))
	contains(t, newReknit(t).run("check", p.dir).exits(1).stderr.String(), "--ancient")
	p.finds(faultCounts{})
	cutBodyIndex(p)
	p.isCured(headHeight)
}

func TestStartWithAStaleCopyOfTheAncientFolderAsksForTheRealOne(t *testing.T) {
	t.Parallel()
	p := plainByPath.node(t)
	stale := p.ancient("")
	p.hasColdDisk = true
	check(os.CopyFS(p.ancient(""), os.DirFS(stale)))
	p.edit(func(db ethdb.Database) {
		rawdb.WriteFinalizedBlockHash(db, lively().blocks[149].Hash())
		check(db.(interface{ Freeze() error }).Freeze())
	})
	p.restart()
	before := fileHashes(p.dir)
	contains(t, newReknit(t).run("repair", p.dir, "--yes", "--from", later(t).dir).exits(1).stderr.String(), "left behind", "--ancient")
	p.hasFiles(before)
	p.startsAsPredicted()
}

func TestStartWithALostTableBesideOrphansKeepsItsManifest(t *testing.T) {
	t.Parallel()
	p := manyTables.node(t)
	tables := p.files(tableFiles)
	// A killed compaction leaves outputs that no manifest names.
	check(os.WriteFile(filepath.Join(fixture.Chaindata(p.dir), "009999.sst"), must(os.ReadFile(tables[5])), 0o600))
	p.finds(faultCounts{})
	remove(tables[1])
	found := p.warns("engine")
	equal(t, "the damage", len(found.Damage) == 1 && found.Damage[0].Kind == "lost_table", true)
}

func TestStartAtTheGenesisNeedsNoLastFast(t *testing.T) {
	t.Parallel()
	p := patient{newGeth(t, rawdb.PathScheme, lively().genesis), fixture.PebbleV2}
	p.put("LastFast", nil)
	equal(t, "the start", p.startsAsPredicted(), 0)
}

// withSection gives the chain's configuration a fork's own section.
func (p patient) withSection(name string) {
	config := bytes.Replace(must(json.Marshal(lively().genesis.Config)), []byte(`"ethash"`), []byte(`"`+name+`"`), 1)
	p.put(configKey(), config)
}

func TestStartOfAChainWithAnotherHeaderRuleGetsNoVerdict(t *testing.T) {
	t.Parallel()
	p := byHash(t)
	p.withSection("qbft")
	p.refuses("QBFT")
}

func TestStartWithTheFlagOfASnapSyncOnAWholeStateClearsIt(t *testing.T) {
	t.Parallel()
	p := plainByPath.node(t)
	p.put("SnapSyncStatus", []byte{1})
	p.warns("waits_for_sync")
	equal(t, "clearing it", p.isCured(headHeight).did("clear_sync_flag"), true)
}

func TestStartIsNotMisledByAHashThatLooksLikeAHeadersKey(t *testing.T) {
	t.Parallel()
	p := byHash(t)
	p.put(string(common.Hash{'h', 0, 0, 0, 0, 0, 0, 9, 9, 'n'}.Bytes()), crypto.Keccak256(nil))
	equal(t, "the start", p.startsAsPredicted(), headHeight)
}

// prunedLikeBor lays the freezer out as bor does after pruning: its item 0 is the block `offset`.
func prunedLikeBor(t *testing.T, offset int) patient {
	p := byHash(t)
	tables := map[string][][]byte{}
	p.edit(func(db ethdb.Database) {
		for number := offset; number <= frozenHeight; number++ {
			for _, name := range []string{"hashes", "headers", "bodies", "receipts"} {
				tables[name] = append(tables[name], must(db.Ancient(name, uint64(number))))
			}
			tables["diffs"] = append(tables["diffs"], []byte{0x80})
			tables["matic-bor-receipts"] = append(tables["matic-bor-receipts"], nil)
		}
		for _, block := range lively().blocks[frozenHeight:headHeight] {
			number := word(int(block.NumberU64())).Bytes()[24:]
			check(db.Put(slices.Concat([]byte("h"), number, block.Hash().Bytes(), []byte("t")), []byte{0x80}))
			check(db.Put(append([]byte("matic-bor-tx-lookup-"), block.Hash().Bytes()...), number))
		}
		check(db.Put([]byte("offsetOfCurrentAncientFreezer"), []byte{byte(offset)}))
	})
	p.withSection("bor")
	check(os.RemoveAll(p.ancient("chain")))
	check(os.Mkdir(p.ancient("chain"), 0o700))
	for name, items := range tables {
		writeTable(p.ancient("chain"), name, name != "hashes" && name != "diffs", items)
	}
	return p
}

func TestStartOfBorHonoursItsOffsetAndNeedsItsOwnTable(t *testing.T) {
	t.Parallel()
	p := prunedLikeBor(t, 50)
	found := p.finds(faultCounts{})
	equal(t, "the client", found.Client, "bor")
	equal(t, "the blocks read", found.Chain.Blocks, headHeight+1-50)
	equal(t, "what is unknown", strings.Join(found.Unknown, " "), "")

	sound := fileHashes(p.ancient("chain"))
	cutBy(p.ancient("chain/matic-bor-receipts.cidx"), 20*indexEntryBytes)
	cutBodyIndex(p)
	p.warns("gap")
	p.mends()
	p.repair("--clean", "--yes").exits(0)
	equal(t, "the freezer being as it was", maps.Equal(fileHashes(p.ancient("chain")), sound), true)
}

func TestStartWithAShortUnknownTableGetsNoVerdict(t *testing.T) {
	t.Parallel()
	p := byHash(t)
	writeTable(p.ancient("chain"), "sidecars", true, make([][]byte, frozenHeight+1))
	contains(t, strings.Join(p.finds(faultCounts{}).Unknown, " "), "sidecars")
	writeTable(p.ancient("chain"), "sidecars", true, make([][]byte, 40))
	p.refuses("sidecars")
}

// A map of the index of logs has 65,536 places, and a log is never split between two.
func TestStartWithABlockAtTheEdgeOfALogMapIsSound(t *testing.T) {
	// It leaves as many empty logs as its input says, and then one with three topics.
	const code = "6000355b8015601457600080a0600190036003565b600080808080a300"
	for _, emptyLogs := range []int{65_527, 65_529, 65_530} {
		t.Run(fmt.Sprint(emptyLogs), func(t *testing.T) {
			t.Parallel()
			genesis := genesisOf(types.GenesisAlloc{
				validator: {Balance: big.NewInt(params.Ether)},
				logger:    {Balance: common.Big0, Code: common.FromHex(code)},
			})
			_, blocks, receipts := core.GenerateChainWithGenesis(genesis, beacon.New(ethash.NewFaker()), headHeight, func(i int, block *core.BlockGen) {
				input := word(0)
				if i == 0 {
					input = word(emptyLogs)
				}
				block.AddTx(types.MustSignNewTx(validatorKey, block.Signer(), &types.LegacyTx{
					Nonce: uint64(i), To: &logger, Gas: 29_000_000, GasPrice: block.BaseFee(), Data: input.Bytes(),
				}))
			})
			equal(t, "the logs", len(receipts[0][0].Logs), emptyLogs+1)
			g := newGeth(t, rawdb.PathScheme, genesis)
			g.indexesLogs = true
			g.start().importLive(chain{genesis, blocks}.export(t, 0, headHeight))
			g.awaitIndexes()
			g.stop()
			equal(t, "leaving the index out", slices.Contains(g.finds(faultCounts{}).NotChecked, "indexes"), false)
		})
	}
}
