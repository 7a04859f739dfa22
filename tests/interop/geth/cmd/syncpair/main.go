// Command syncpair writes two geth data directories of one chain, for benches/compare. DIR/server
// has a large state, and DIR/client has only the genesis header, so that it has to snap sync. It
// prints the state's root and counts, and the hash of the head, as JSON.
//
//	syncpair [-accounts N] DIR
package main

import (
	"encoding/json"
	"flag"
	"log"
	"math/big"
	"os"
	"path/filepath"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/consensus/misc/eip1559"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"

	"reknit/interop/geth/fixture"
)

const (
	cacheMiB = 512
	// geth snap syncs to the state 64 blocks below the head, and not at all to a genesis.
	height = 70
)

func main() {
	accounts := flag.Int("accounts", 1_000_000, "the default gives over 3M nodes")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("give one directory")
	}
	server, client := filepath.Join(flag.Arg(0), "server"), filepath.Join(flag.Arg(0), "client")
	state := fixture.Write(server, fixture.PebbleV2, rawdb.PathScheme, fixture.Shape{Accounts: *accounts}, fixture.Loss{}, cacheMiB)
	config := *params.AllEthashProtocolChanges
	config.TerminalTotalDifficulty = common.Big0
	blocks := emptyBlocks(&config, state.Root)
	writeChain(server, &config, blocks)
	writeChain(client, &config, blocks[:1])
	check(json.NewEncoder(os.Stdout).Encode(struct {
		fixture.State
		Head common.Hash `json:"head"`
	}{state, blocks[height].Hash()}))
}

// emptyBlocks pay no reward, so all of them have the same state.
func emptyBlocks(config *params.ChainConfig, root common.Hash) (blocks []*types.Block) {
	header := &types.Header{
		Root: root, Number: common.Big0, Difficulty: common.Big0,
		GasLimit: 30_000_000, BaseFee: big.NewInt(params.InitialBaseFee),
	}
	for number := range int64(height + 1) {
		block := types.NewBlock(header, nil, nil, nil)
		blocks = append(blocks, block)
		header.BaseFee = eip1559.CalcBaseFee(config, block.Header())
		header.ParentHash, header.Number, header.Time = block.Hash(), big.NewInt(number+1), block.Time()+12
	}
	return blocks
}

func writeChain(datadir string, config *params.ChainConfig, blocks []*types.Block) {
	db, err := fixture.Open(fixture.PebbleV2, datadir, cacheMiB)
	check(err)
	for _, block := range blocks {
		rawdb.WriteBlock(db, block)
		rawdb.WriteReceipts(db, block.Hash(), block.NumberU64(), nil)
		rawdb.WriteCanonicalHash(db, block.Hash(), block.NumberU64())
	}
	head := blocks[len(blocks)-1].Hash()
	rawdb.WriteHeadHeaderHash(db, head)
	rawdb.WriteHeadFastBlockHash(db, head)
	rawdb.WriteHeadBlockHash(db, head)
	rawdb.WriteChainConfig(db, blocks[0].Hash(), config)
	check(db.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
