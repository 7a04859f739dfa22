package interop

// Forks of geth, judged by their own binaries.

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/crypto/kzg4844"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/holiman/uint256"

	"reknit/interop/geth/fixture"
)

var forkSigner = types.LatestSignerForChainID(big.NewInt(1337))

// answers has all that a running node says about its blocks up to `height`.
func (g *geth) answers(height int) map[string]string {
	answers := map[string]string{}
	for number := range height + 1 {
		for _, method := range []string{"debug_getRawBlock", "eth_getBlockReceipts", "eth_getBlobSidecars"} {
			var answer json.RawMessage
			if g.call(&answer, method, hexutil.Uint64(number)) == nil && string(answer) != "null" {
				answers[fmt.Sprint(method, " ", number)] = string(answer)
			}
		}
	}
	return answers
}

// judgeFork has each harm mended, and the fork's binary confirm every verdict.
func judgeFork(t *testing.T, sound patient, client string, goOn func(*geth), alone, withCopy harms) {
	found := sound.finds(faultCounts{})
	equal(t, "the client", found.Client, client)
	equal(t, "what is unknown", strings.Join(found.Unknown, ", "), "")
	equal(t, "leaving blocks unjudged", slices.Contains(found.NotChecked, "fork_types"), false)
	control := sound.copy(t).start()
	equal(t, "the start", control.height(), *found.StartsAt)
	want := control.answers(*found.StartsAt)
	control.stop()

	copyOfSound := func(t *testing.T) patient { return patient{sound.copy(t), sound.engine} }
	confirm := func(t *testing.T, p patient, flags ...string) {
		p.check(3)
		height := *p.mends(flags...).StartsAt
		p.finds(faultCounts{})
		equal(t, "the start", p.start().height(), height)
		got := p.answers(height)
		kept := maps.Clone(want)
		maps.DeleteFunc(kept, func(question, _ string) bool {
			_, isAsked := got[question]
			return !isAsked && height < *found.StartsAt
		})
		equal(t, "the answers that differ", strings.Join(differences(got, kept), ", "), "")
		p.stop()
		goOn(p.geth)
	}
	t.Run("alone", func(t *testing.T) { alone.each(t, copyOfSound, func(t *testing.T, p patient) { confirm(t, p) }) })
	t.Run("with a copy", func(t *testing.T) {
		withCopy.each(t, copyOfSound, func(t *testing.T, p patient) { confirm(t, p, "--from", sound.copy(t).dir) })
	})
}

func cutIndex(table string, entries int) func(patient) {
	return func(p patient) { cutBy(p.ancient("chain/"+table+".cidx"), entries*indexEntryBytes) }
}

func loseData(table string) func(patient) {
	return func(p patient) { remove(p.ancient("chain/" + table + ".0000.cdat")) }
}

func forkConfig(blocks, times string) map[string]any {
	config := map[string]any{"chainId": 1337}
	for _, fork := range strings.Fields("homestead eip150 eip155 eip158 byzantium constantinople petersburg istanbul muirGlacier berlin london " + blocks) {
		config[fork+"Block"] = 0
	}
	for _, fork := range strings.Fields(times) {
		config[fork+"Time"] = 0
	}
	return config
}

// bscWithBlobs has sealed blocks with blob transactions, and frozen most of them.
func bscWithBlobs(t *testing.T, scheme string, isPruned bool) patient {
	config := forkConfig(
		"ramanujan niels mirrorSync bruno euler nano moran gibbs planck luban plato hertz hertzfix",
		"shanghai kepler feynman feynmanFix",
	)
	// BSC cannot freeze a genesis that is itself of Cancun.
	for _, fork := range strings.Fields("cancun haber haberFix bohr pascal prague lorentz maxwell fermi") {
		config[fork+"Time"] = 1
	}
	schedule := map[string]int{"target": 3, "max": 6, "baseFeeUpdateFraction": 3338477}
	config["parlia"], config["blobSchedule"] = struct{}{}, map[string]any{"cancun": schedule, "prague": schedule}
	const vanity, voteKey, validators = 32, 48, 1
	extra := slices.Concat(make([]byte, vanity), []byte{validators}, validator.Bytes(), make([]byte, voteKey), make([]byte, crypto.SignatureLength))
	g := emptyGeth(t, setup{scheme: scheme, isBSC: true})
	g.run("init", writeFile(t, "genesis.json", must(json.Marshal(map[string]any{
		"config": config, "alloc": lively().genesis.Alloc, "extraData": hexutil.Bytes(extra),
		"gasLimit": hexutil.Uint64(30_000_000), "difficulty": "0x1",
	})))).exits(0)

	// The first block has transactions of the validator's own.
	g.validate().node.until("a block", func() bool { return g.height() > 1 })
	for round := 0; g.height() < 60; round++ {
		g.store(busy, round, 1+round)
		g.sendBlob(byte(round))
	}
	g.stop()
	if isPruned {
		// The flag --history.blocks takes no number below 600,000.
		g.settings = "[Eth]\nBlockHistory = 40\n"
	}
	g.start("--override.immutabilitythreshold", "10").awaitFrozen(40)
	g.node.until("pruning", func() bool { return isPruned == (g.call(nil, "debug_dbAncient", "headers", 1) != nil) })
	g.stop()
	return patient{g, fixture.PebbleV1}
}

func (g *geth) sendBlob(seed byte) {
	var nonce hexutil.Uint64
	check(g.call(&nonce, "eth_getTransactionCount", validator, "pending"))
	blobs := []kzg4844.Blob{{1: seed}}
	commitment := must(kzg4844.BlobToCommitment(&blobs[0]))
	proof := must(kzg4844.ComputeBlobProof(&blobs[0], commitment))
	sidecar := types.NewBlobTxSidecar(types.BlobSidecarVersion0, blobs, []kzg4844.Commitment{commitment}, []kzg4844.Proof{proof})
	fee := uint256.NewInt(1 << 32)
	tx := types.MustSignNewTx(validatorKey, forkSigner, &types.BlobTx{
		ChainID: uint256.NewInt(1337), Nonce: uint64(nonce), GasTipCap: fee, GasFeeCap: fee, Gas: 100_000, To: logger,
		BlobFeeCap: fee, BlobHashes: sidecar.BlobHashes(), Sidecar: sidecar,
	})
	check(g.call(nil, "eth_sendRawTransaction", hexutil.Bytes(must(tx.MarshalBinary()))))
	g.awaitReceipt(tx.Hash())
}

func TestBSCIsJudgedPrunedAndWithBlobs(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		isPruned := scheme == rawdb.PathScheme
		sound := bscWithBlobs(t, scheme, isPruned)
		equal(t, "being pruned", sound.finds(faultCounts{}).Chain.PrunedBefore > 0, isPruned)
		seal := func(g *geth) {
			// Parlia takes a checkpoint every 1,024 blocks, and before the first it needs every header.
			if !isPruned {
				g.validate().store(busy, 1000, 1)
			}
		}
		judgeFork(t, sound, "bsc", seal, harms{
			"cut blobs":   cutIndex("blobs", 5),
			"cut headers": cutIndex("headers", 5),
			"no hashes":   loseHashes,
			"no pointers": losePointers,
		}, harms{
			"no blobs":    loseData("blobs"),
			"no receipts": loseData("receipts"),
			"no headers":  loseData("headers"),
		})
	})
}

// opChain drives an op-geth as its rollup node would.
type opChain struct {
	*geth
	// isIsthmus is false for a chain at Regolith, whose deposits' receipts have no version.
	isIsthmus bool
}

func newOPChain(t *testing.T, scheme string, isIsthmus bool) opChain {
	forks, extra := "regolith", []byte{}
	if isIsthmus {
		forks += " shanghai canyon cancun ecotone fjord granite holocene prague isthmus"
		extra = []byte{0, 0, 0, 0, 250, 0, 0, 0, 6}
	}
	config := forkConfig("arrowGlacier grayGlacier mergeNetsplit bedrock", forks)
	config["terminalTotalDifficulty"] = 0
	config["optimism"] = map[string]int{"eip1559Elasticity": 6, "eip1559Denominator": 50, "eip1559DenominatorCanyon": 250}
	alloc := maps.Clone(lively().genesis.Alloc)
	// From Isthmus on, this account's storage root stands in the header for the withdrawals'.
	alloc[common.HexToAddress("0x4200000000000000000000000000000000000016")] = contract(1, 3)
	g := emptyGeth(t, setup{scheme: scheme, isOP: true})
	g.run("init", writeFile(t, "genesis.json", must(json.Marshal(map[string]any{
		"config": config, "alloc": alloc, "extraData": hexutil.Bytes(extra), "gasLimit": hexutil.Uint64(30_000_000), "difficulty": "0x0",
	})))).exits(0)
	return opChain{g, isIsthmus}
}

// extend has the running node build so many blocks, each with two deposits and a user's transaction.
func (c opChain) extend(blocks int) {
	client := c.consensusClient()
	defer client.Close()
	for range blocks {
		var head struct {
			Hash              common.Hash
			Number, Timestamp hexutil.Uint64
		}
		var nonce hexutil.Uint64
		check(c.call(&head, "eth_getBlockByNumber", "latest", false))
		check(c.call(&nonce, "eth_getTransactionCount", validator, "latest"))
		deposit := func(source int, to common.Address, data []byte) hexutil.Bytes {
			return append([]byte{0x7e}, must(rlp.EncodeToBytes([]any{word(source), address(-9), to, uint(0), uint(0), uint(1_000_000), false, data}))...)
		}
		l1Info, versions := make([]byte, 260), [3]string{"V1", "V1", "V1"}
		attributes := map[string]any{
			"timestamp": head.Timestamp + 2, "prevRandao": common.Hash{}, "suggestedFeeRecipient": common.Address{},
			"gasLimit": hexutil.Uint64(30_000_000), "noTxPool": true,
		}
		if c.isIsthmus {
			l1Info, versions = append(common.FromHex("098999be"), make([]byte, 172)...), [3]string{"V3", "V4", "V4"}
			attributes["withdrawals"], attributes["parentBeaconBlockRoot"], attributes["eip1559Params"] = []any{}, common.Hash{}, "0x000000fa00000006"
		}
		own := types.MustSignNewTx(validatorKey, forkSigner, &types.LegacyTx{
			Nonce: uint64(nonce), To: &busy, Gas: 100_000, GasPrice: big.NewInt(1 << 32), Data: slices.Concat(word(int(nonce)).Bytes(), word(7).Bytes()),
		})
		attributes["transactions"] = []hexutil.Bytes{
			deposit(2*int(head.Number), address(-8), l1Info), deposit(2*int(head.Number)+1, logger, []byte("logged")), must(own.MarshalBinary()),
		}

		var started struct{ PayloadID string }
		check(client.Call(&started, "engine_forkchoiceUpdated"+versions[0], map[string]any{"headBlockHash": head.Hash}, attributes))
		var payload map[string]any
		check(client.Call(&payload, "engine_getPayload"+versions[1], started.PayloadID))
		args := []any{payload}
		if c.isIsthmus {
			payload = payload["executionPayload"].(map[string]any)
			args = []any{payload, []any{}, common.Hash{}, []any{}}
		}
		check(client.Call(nil, "engine_newPayload"+versions[2], args...))
		choice := map[string]any{"headBlockHash": payload["blockHash"]}
		if head.Number == 30 {
			choice["finalizedBlockHash"] = head.Hash
		}
		check(client.Call(nil, "engine_forkchoiceUpdated"+versions[0], choice, nil))
		equal(c.t, "the height", c.height(), int(head.Number)+1)
	}
}

func TestOPGethIsJudged(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		isIsthmus := scheme == rawdb.PathScheme
		c := newOPChain(t, scheme, isIsthmus)
		c.start()
		c.extend(50)
		c.stop()
		c.start().awaitFrozen(30)
		c.stop()
		judgeFork(t, patient{c.geth, fixture.PebbleV1}, "op-geth", func(g *geth) { opChain{g.start(), isIsthmus}.extend(2) }, harms{
			"cut receipts":    cutIndex("receipts", 5),
			"bit in receipts": func(p patient) { rewrite(p.ancient("chain/receipts.0000.cdat"), flipBit) },
			"no hashes":       loseHashes,
			"no pointers":     losePointers,
		}, harms{
			"no bodies":   loseData("bodies"),
			"no receipts": loseData("receipts"),
		})
	})
}
