package interop

import (
	"bytes"
	"fmt"
	"math/big"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/consensus/beacon"
	"github.com/ethereum/go-ethereum/consensus/ethash"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rlp"
)

func genesisOf(alloc types.GenesisAlloc) *core.Genesis {
	config := *params.AllEthashProtocolChanges
	config.TerminalTotalDifficulty, config.ShanghaiTime = common.Big0, new(uint64)
	return &core.Genesis{Config: &config, GasLimit: 30_000_000, Difficulty: common.Big0, Alloc: alloc}
}

func word(n int) common.Hash {
	return common.BigToHash(big.NewInt(int64(n)))
}

func address(n int) common.Address {
	return common.BytesToAddress(word(0x100000 + n).Bytes())
}

// contract stores the second word of its input in the slot that the first names. Equal arguments
// give equal code and equal storage.
func contract(variant, slots int) types.Account {
	storage := map[common.Hash]common.Hash{}
	for slot := range slots {
		storage[word(slot)] = word(1 + variant + slot)
	}
	code := append(common.FromHex("6020356000355500"), word(variant).Bytes()...)
	return types.Account{Balance: common.Big0, Code: code, Storage: storage}
}

// population has one contract in twenty accounts. Some of those share their code and storage.
func population(accounts int) types.GenesisAlloc {
	alloc := types.GenesisAlloc{}
	for n := range accounts {
		if n%20 == 19 {
			alloc[address(n)] = contract(n/20%3000, 1+n/20%10)
		} else {
			alloc[address(n)] = types.Account{Balance: big.NewInt(int64(1 + n))}
		}
	}
	return alloc
}

const (
	// patientHeight is where the geth under repair stands: past the 128 states kept in memory.
	patientHeight = 140
	// aheadHeight is where a peer has forgotten every state that the patient has.
	aheadHeight = patientHeight + 200
	chainHeight = aheadHeight + 10
)

// The contracts of the test chain.
var (
	// busy is written in every block.
	busy = address(-1)
	// The twins share a storage trie. The first is written after patientHeight, the second after
	// aheadHeight.
	twins = [2]common.Address{address(-2), address(-3)}
	// fading loses its slot 0 after patientHeight.
	fading = address(-4)
)

type chain struct {
	genesis *core.Genesis
	blocks  []*types.Block
}

var (
	testChain = sync.OnceValue(func() chain { return newChain(3000) })
	// largeChain has a state that fills several tables.
	largeChain = sync.OnceValue(func() chain { return newChain(60_000) })
)

func newChain(accounts int) chain {
	key := must(crypto.ToECDSA(word(1).Bytes()))
	sender := crypto.PubkeyToAddress(key.PublicKey)
	alloc := population(accounts)
	alloc[sender] = types.Account{Balance: big.NewInt(params.Ether)}
	alloc[busy], alloc[fading] = contract(4000, 300), contract(5000, 20)
	alloc[twins[0]], alloc[twins[1]] = contract(6000, 200), contract(6000, 200)
	genesis := genesisOf(alloc)

	_, blocks, _ := core.GenerateChainWithGenesis(genesis, beacon.New(ethash.NewFaker()), chainHeight, func(i int, block *core.BlockGen) {
		send := func(to common.Address, data []byte) {
			block.AddTx(types.MustSignNewTx(key, block.Signer(), &types.LegacyTx{
				Nonce: block.TxNonce(sender), To: &to, Value: common.Big1,
				Gas: 100_000, GasPrice: block.BaseFee(), Data: data,
			}))
		}
		store := func(to common.Address, slot, value int) {
			send(to, append(word(slot).Bytes(), word(value).Bytes()...))
		}
		height := i + 1
		// Some of these accounts and slots are new.
		send(address(height*20%3600), nil)
		store(busy, height*7%330, height)
		switch {
		case height > aheadHeight:
			store(twins[1], height%200, height)
		case height > patientHeight && height%10 == 1:
			store(twins[0], height%200, height)
			store(fading, 0, 0)
		}
	})
	return chain{genesis, blocks}
}

// export writes the blocks after height `from`, up to height `to`, as geth imports them.
func (c chain) export(t *testing.T, from, to int) string {
	var file bytes.Buffer
	for _, block := range c.blocks[from:to] {
		check(rlp.Encode(&file, block))
	}
	return writeFile(t, "chain.rlp", file.Bytes())
}

func (c chain) root(height int) string {
	return c.blocks[height-1].Root().Hex()
}

// gethAt gives a stopped geth that has imported the test chain up to `height`.
func gethAt(t *testing.T, scheme string, height int) *geth {
	return fromTemplate(t, scheme, fmt.Sprint(height), func() *geth {
		g, args := newGeth(t, scheme, testChain().genesis), []string{"import", "--nocompaction"}
		if scheme == rawdb.PathScheme {
			// With no write buffer, the root on disk is neither the genesis nor the head.
			args = append(args, "--cache.gc", "0")
		}
		g.run(append(args, testChain().export(t, 0, height))...).exits(0)
		return g
	})
}
