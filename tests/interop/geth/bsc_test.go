package interop

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/accounts/keystore"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"reknit/interop/geth/fixture"
)

// The validator is the account that has funds in the test chain.
var (
	validatorKey = must(crypto.ToECDSA(word(1).Bytes()))
	validator    = crypto.PubkeyToAddress(validatorKey.PublicKey)
)

// newBSC gives a stopped BSC, on a Parlia chain that has one validator.
func newBSC(t *testing.T, scheme string, alloc types.GenesisAlloc) *geth {
	config := map[string]any{"chainId": 1337, "parlia": struct{}{}}
	// Later forks call system contracts, which this chain does not have.
	for _, fork := range []string{
		"homestead", "eip150", "eip155", "eip158", "byzantium", "constantinople", "petersburg",
		"istanbul", "muirGlacier", "ramanujan", "niels", "mirrorSync", "bruno",
	} {
		config[fork+"Block"] = 0
	}
	const vanity = 32
	extra := slices.Concat(make([]byte, vanity), validator.Bytes(), make([]byte, crypto.SignatureLength))
	genesis := must(json.Marshal(map[string]any{
		"config": config, "alloc": alloc, "extraData": hexutil.Bytes(extra),
		"gasLimit": hexutil.Uint64(30_000_000), "difficulty": "0x1",
	}))
	g := emptyGeth(t, setup{scheme: scheme, isBSC: true})
	g.run("init", writeFile(t, "genesis.json", genesis)).exits(0)
	return g
}

// validate starts it, and has it seal a block every three seconds.
func (g *geth) validate() *geth {
	keys := keystore.NewKeyStore(filepath.Join(g.dir, "keystore"), keystore.LightScryptN, keystore.LightScryptP)
	if !keys.HasAddress(validator) {
		must(keys.ImportECDSA(validatorKey, "password"))
	}
	g.start(
		"--mine", "--miner.etherbase", validator.Hex(), "--unlock", validator.Hex(),
		"--password", writeFile(g.t, "password", []byte("password")), "--allow-insecure-unlock",
	)
	g.node.logged("Unlocked account")
	return g
}

// store has a contract write a slot, and gives the root that results.
func (g *geth) store(contract common.Address, slot, value int) string {
	data := hexutil.Bytes(slices.Concat(word(slot).Bytes(), word(value).Bytes()))
	call := map[string]any{"from": validator, "to": contract, "data": data, "gas": "0x20000", "gasPrice": "0x100000000"}
	var hash common.Hash
	check(g.call(&hash, "eth_sendTransaction", call))
	g.awaitReceipt(hash)
	return g.headRoot()
}

func (g *geth) awaitReceipt(transaction common.Hash) {
	g.node.until("a block with the transaction", func() bool {
		var receipt *struct{ Status hexutil.Uint }
		return g.call(&receipt, "eth_getTransactionReceipt", transaction) == nil && receipt != nil
	})
}

func TestBSCServesRealAllocations(t *testing.T) {
	for _, state := range []string{"zora.json.gz", "inline.json"} {
		t.Run(state, func(t *testing.T) {
			inBothSchemes(t, func(t *testing.T, scheme string) {
				healsExactly(t, newBSC(t, scheme, allocationOf(state)).start(), figuresOf(state))
			})
		})
	}
}

func TestBSCIsFollowedWhileItSealsBlocks(t *testing.T) {
	t.Parallel()
	g, r := newBSC(t, rawdb.PathScheme, testChain().genesis.Alloc).validate(), newReknit(t)
	bystander := newReknit(t).start("--follow", g.rpcURL, "--peer", g.enode.URLv4())
	bystander.logged("Complete")
	for value := range 3 {
		root := g.store(busy, 1000, 1+value)
		r.healed(r.run("heal", "--follow", g.rpcURL, "--peer", g.enode.URLv4()), root)
	}
	// BSC announces each block. That must not cost the connection.
	equal(t, "connections made", strings.Count(bystander.stderr.String(), "connected peer="), 1)
	bystander.until("being BSC's only peer", func() bool { return g.peerCount() == 1 })
}

func TestBSCIsMendedFromAPeerThatIsDiscovered(t *testing.T) {
	t.Parallel()
	p := patient{engine: fixture.PebbleV1, geth: newBSC(t, rawdb.PathScheme, testChain().genesis.Alloc)}
	p.start().stop()
	peer := p.copy(t)
	p.finds(faultCounts{})
	p.forgetGenesisState()
	p.harm(deprive)
	p.settle()
	p.repair("--yes").exits(3)

	boot := stranger(t).join(1, nil)
	peer.join(2, boot)
	p.mends("--bootnode", boot.enode.URLv4())
	p.finds(faultCounts{})
	equal(t, "BSC's own traversal passes", p.traversalPasses(), true)
	contains(t, p.run("snapshot", "verify-state").exits(0).stderr.String(), "Verified the state")
	p.validate().store(busy, 1000, 1)
}
