package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/consensus/beacon"
	"github.com/ethereum/go-ethereum/consensus/ethash"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethdb"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/ethereum/go-ethereum/rpc"

	"reknit/interop/geth/fixture"
)

const (
	// frozenHeight is the newest block in the freezer.
	frozenHeight = 120
	headHeight   = 200
	// laterHeight is where a peer stands, and how far a mended geth must get.
	laterHeight = 230
)

// livelyChain has every kind of transaction, logs, withdrawals and empty blocks.
var livelyChain = sync.OnceValues(func() (chain, []types.Receipts) {
	key := must(crypto.ToECDSA(word(1).Bytes()))
	logger := address(-5)
	alloc := population(300)
	alloc[crypto.PubkeyToAddress(key.PublicKey)] = types.Account{Balance: big.NewInt(params.Ether)}
	alloc[busy] = contract(4000, 50)
	// It logs its input, with the caller and the block's number as topics.
	alloc[logger] = types.Account{Balance: common.Big0, Code: common.FromHex("3660006000374333366000a200")}
	genesis := genesisOf(alloc)
	id := genesis.Config.ChainID

	_, blocks, receipts := core.GenerateChainWithGenesis(genesis, beacon.New(ethash.NewFaker()), laterHeight, func(i int, block *core.BlockGen) {
		height := i + 1
		if height%17 == 0 {
			return
		}
		nonce, fee := block.TxNonce(crypto.PubkeyToAddress(key.PublicKey)), block.BaseFee()
		payee, slot := address(height*7%400), append(word(height*3%70).Bytes(), word(height%5).Bytes()...)
		for _, tx := range []types.TxData{
			&types.LegacyTx{Nonce: nonce, To: &payee, Value: common.Big1, Gas: 100_000, GasPrice: fee},
			&types.AccessListTx{ChainID: id, Nonce: nonce + 1, To: &busy, Gas: 100_000, GasPrice: fee, Data: slot},
			&types.DynamicFeeTx{ChainID: id, Nonce: nonce + 2, To: &logger, Gas: 100_000, GasFeeCap: fee, Data: crypto.Keccak256(slot)},
		} {
			block.AddTx(types.MustSignNewTx(key, block.Signer(), tx))
		}
		block.AddWithdrawal(&types.Withdrawal{Validator: uint64(height), Address: payee, Amount: 1})
	})
	return chain{genesis, blocks}, receipts
})

func lively() chain {
	c, _ := livelyChain()
	return c
}

func (g *geth) importLively(height int) {
	args := []string{"import", "--nocompaction"}
	if g.scheme == rawdb.PathScheme {
		args = append(args, "--cache.gc", "0")
	}
	g.run(append(args, lively().export(g.t, 0, height))...).exits(0)
}

// frozen gives a stopped geth at headHeight, with old blocks in its freezer and no spare copy of them.
func frozen(t *testing.T, scheme string) patient {
	return patient{engine: fixture.PebbleV2, geth: fromTemplate(t, scheme, "frozen", func() *geth {
		p := patient{engine: fixture.PebbleV2, geth: newGeth(t, scheme, lively().genesis)}
		p.importLively(headHeight)
		p.indexTransactions()
		p.edit(func(db ethdb.Database) {
			rawdb.WriteFinalizedBlockHash(db, lively().blocks[frozenHeight-1].Hash())
			check(db.(interface{ Freeze() error }).Freeze())
		})
		p.settle()
		return p.geth
	})}
}

// frozenByOldGeth is the same, written and run by geth v1.13.
func frozenByOldGeth(t *testing.T, scheme string) patient {
	g := fromTemplate(t, scheme, "frozen-v1.13", func() *geth {
		g := &geth{t: t, dir: t.TempDir(), scheme: scheme, isOld: true}
		genesis := bytes.Replace(must(json.Marshal(lively().genesis)), []byte(`"chainId"`), []byte(`"terminalTotalDifficultyPassed":true,"chainId"`), 1)
		g.run("--db.engine", "leveldb", "init", writeFile(t, "genesis.json", genesis)).exits(0)
		g.importLively(headHeight)
		// Only a node saves its journal when it stops.
		g.start().importLive(lively().export(t, 0, headHeight))
		g.stop()
		spawn(t, env("OLD_FREEZE_BIN"), fixture.Chaindata(g.dir), fmt.Sprint(headHeight-frozenHeight)).exits(0)
		g.run("db", "compact").exits(0)
		return g
	})
	g.isOld = true
	return patient{engine: fixture.LevelDB, geth: g}
}

// later gives a stopped geth that has moved on to laterHeight.
func later(t *testing.T) *geth {
	return fromTemplate(t, rawdb.PathScheme, "later", func() *geth {
		g := frozen(t, rawdb.PathScheme)
		g.importLively(laterHeight)
		return g.geth
	})
}

func asPeer(g *geth) []string {
	return []string{"--peer", g.start().enode.URLv4()}
}

func (g *geth) ancient(name string) string {
	return filepath.Join(fixture.Chaindata(g.dir), "ancient", name)
}

func (g *geth) journal() string {
	return filepath.Join(g.dir, "geth", "triedb", "merkle.journal")
}

// editKeys opens the engine alone, so that nothing repairs or cuts the freezer.
func (p patient) editKeys(change func(db ethdb.KeyValueStore)) {
	store := must(fixture.Open(p.engine, p.dir, smallCacheMiB))
	change(store)
	for _, key := range []string{"\x00", "\xff\xff"} {
		check(store.Delete([]byte(key)))
	}
	// Older versions of the keys would give a repair an easy way out.
	check(store.Compact(nil, nil))
	check(store.Close())
	check(must(fixture.Open(p.engine, p.dir, smallCacheMiB)).Close())
}

func cutBy(file string, bytes int) {
	check(os.Truncate(file, must(os.Stat(file)).Size()-int64(bytes)))
}

func zeroMiddle(contents []byte) []byte {
	clear(contents[len(contents)/2 : len(contents)*5/8])
	return contents
}

// ailment runs geth, and says what is wrong: nothing, if it starts at `head`, returns every block
// and receipt up to there, and imports further blocks.
func (g *geth) ailment(head int, flags ...string) string {
	g.node = g.runNode(flags...)
	serving := regexp.MustCompile(`HTTP server started +endpoint=(\S+) +auth=false`)
	g.node.until("serving", func() bool { return g.node.hasEnded() || serving.MatchString(g.node.stderr.String()) })
	if g.node.hasEnded() {
		return "it does not start: " + g.node.stderr.String()
	}
	defer g.node.kill()
	g.rpcURL = "http://" + g.node.logged(serving.String())[1]
	height := func() int {
		var number hexutil.Uint64
		g.call(&number, "eth_blockNumber")
		return int(number)
	}
	if got := height(); got != head {
		return fmt.Sprintf("it starts at block %d: %s", got, &g.node.stderr)
	}
	if wrong := g.firstWrongBlock(head); wrong != "" {
		return wrong
	}
	if err := g.call(nil, "admin_importChain", lively().export(g.t, head, laterHeight)); err != nil || height() != laterHeight {
		return fmt.Sprint("it imports no further blocks: ", err)
	}
	return ""
}

func (g *geth) firstWrongBlock(head int) string {
	c, receipts := livelyChain()
	client := must(rpc.Dial(g.rpcURL))
	defer client.Close()
	for i, block := range c.blocks[:head] {
		var byNumber, byHash hexutil.Bytes
		var stored []hexutil.Bytes
		number := hexutil.Uint64(i + 1)
		client.BatchCall([]rpc.BatchElem{
			{Method: "debug_getRawBlock", Args: []any{number}, Result: &byNumber},
			{Method: "debug_getRawHeader", Args: []any{block.Hash()}, Result: &byHash},
			{Method: "debug_getRawReceipts", Args: []any{number}, Result: &stored},
		})
		isSame := func(got hexutil.Bytes, want *types.Receipt) bool { return bytes.Equal(got, must(want.MarshalBinary())) }
		if !bytes.Equal(byNumber, must(rlp.EncodeToBytes(block))) || crypto.Keccak256Hash(byHash) != block.Hash() || !slices.EqualFunc(stored, receipts[i], isSame) {
			return fmt.Sprint("it returns a wrong block or receipt at ", i+1)
		}
	}
	return ""
}

// failsFirst tries a copy, since starting geth can make it worse.
func (g *geth) failsFirst() {
	g.t.Helper()
	if g.copy(g.t).ailment(headHeight) == "" {
		g.t.Fatal("geth does not mind the harm")
	}
}

func (g *geth) isWellAt(head int, flags ...string) {
	g.t.Helper()
	equal(g.t, "what is wrong with geth", g.ailment(head, flags...), "")
}

// isCured has one repair mend all, undoes that, and lets a second check and geth judge it.
func (g *geth) isCured(head int, flags ...string) outcome {
	g.t.Helper()
	g.failsFirst()
	damaged := fileHashes(g.dir)
	g.mends(flags...)
	g.repair("--undo", "--yes").exits(0)
	g.hasFiles(damaged)
	result := g.mends(flags...)
	g.finds(faultCounts{})
	g.isWellAt(head)
	return result
}

// did tells whether a repair had a step of that kind.
func (o outcome) did(kind string) bool {
	return slices.ContainsFunc(o.Steps, func(step step) bool { return step.Kind == kind })
}
