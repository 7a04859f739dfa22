package interop

import (
	"math/big"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/consensus/beacon"
	"github.com/ethereum/go-ethereum/consensus/ethash"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/triedb"
)

const (
	// frozenHeight is the newest block in the freezer.
	frozenHeight = 120
	// forkHeight is the last block that the chain shares with its rival.
	forkHeight = 190
	headHeight = 200
	// rivalHeight is where the rival ends.
	rivalHeight = 205
	// laterHeight is where a peer stands, and how far a mended geth must get.
	laterHeight = 230
	// touchedAccounts is how many of the population's addresses the blocks pay.
	touchedAccounts = 400
	touchedSlots    = 70
)

// logger logs its input, with the caller and the block's number as topics.
var logger = address(-5)

// story is a chain with every kind of transaction, logs, withdrawals and empty blocks, and all that
// a node of it should answer.
type story struct {
	chain
	receipts []types.Receipts
	rival    chain
	states   state.Database
}

var (
	lively = sync.OnceValue(func() story { return newStory(300) })
	// crowded has a state that fills many tables.
	crowded = sync.OnceValue(func() story { return newStory(20_000) })
)

func newStory(accounts int) story {
	key := must(crypto.ToECDSA(word(1).Bytes()))
	sender := crypto.PubkeyToAddress(key.PublicKey)
	alloc := population(accounts)
	alloc[sender] = types.Account{Balance: big.NewInt(params.Ether)}
	alloc[busy] = contract(4000, 50)
	alloc[logger] = types.Account{Balance: common.Big0, Code: common.FromHex("3660006000374333366000a200")}
	genesis := genesisOf(alloc)
	// geth indexes its history only while its head is recent, and a date to come always is.
	genesis.Timestamp = 4_000_000_000
	id := genesis.Config.ChainID

	fill := func(variant int) func(int, *core.BlockGen) {
		return func(_ int, block *core.BlockGen) {
			height := int(block.Number().Int64())
			if height%17 == 0 {
				return
			}
			nonce, fee := block.TxNonce(sender), block.BaseFee()
			payee := address((height*7 + variant) % touchedAccounts)
			slot := append(word(height*3%touchedSlots).Bytes(), word(height%5).Bytes()...)
			for _, tx := range []types.TxData{
				&types.LegacyTx{Nonce: nonce, To: &payee, Value: common.Big1, Gas: 100_000, GasPrice: fee},
				&types.AccessListTx{ChainID: id, Nonce: nonce + 1, To: &busy, Gas: 100_000, GasPrice: fee, Data: slot},
				&types.DynamicFeeTx{ChainID: id, Nonce: nonce + 2, To: &logger, Gas: 100_000, GasFeeCap: fee, Data: crypto.Keccak256(slot)},
			} {
				block.AddTx(types.MustSignNewTx(key, block.Signer(), tx))
			}
			block.AddWithdrawal(&types.Withdrawal{Validator: uint64(height), Address: payee, Amount: 1})
		}
	}
	engine := beacon.New(ethash.NewFaker())
	db, blocks, receipts := core.GenerateChainWithGenesis(genesis, engine, laterHeight, fill(0))
	branch, _ := core.GenerateChain(genesis.Config, blocks[forkHeight-1], engine, db, rivalHeight-forkHeight, fill(1))
	return story{
		chain:    chain{genesis, blocks},
		receipts: receipts,
		rival:    chain{genesis, slices.Concat(blocks[:forkHeight], branch)},
		states:   state.NewDatabase(triedb.NewDatabase(db, triedb.HashDefaults), nil),
	}
}

func (s story) stateAt(height int) *state.StateDB {
	if height == 0 {
		return must(state.New(s.genesis.ToBlock().Root(), s.states))
	}
	return must(state.New(s.blocks[height-1].Root(), s.states))
}
