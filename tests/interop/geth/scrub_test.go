package interop

import (
	"path/filepath"
	"testing"

	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/ethdb"
)

// A disk spoils a sector and leaves the file's stamps as they are.
func TestScrubByEarlierProofsLetsNoRotThrough(t *testing.T) {
	for _, file := range []string{"geth/chaindata/ancient/chain/bodies.0000.cdat", "geth/chaindata/ancient/state/account.data.0000.cdat", "geth/triedb/merkle.journal", ""} {
		p, scrubber := plainByPath.node(t), newReknit(t)
		scrubber.run(p.command("check")...).exits(0)
		contains(t, scrubber.run(p.command("check")...).exits(0).stdout.String(), `"by_checksums":true`)
		path := filepath.Join(p.dir, file)
		if file == "" {
			path = largest(p.files(tableFiles))
		}
		run, _ := scrubber.runOnBadDisk(path, p.command("check")...)
		run.exits(3)
	}
}

func TestScrubByEarlierProofsStillJudgesTheKeysOfFrozenBlocks(t *testing.T) {
	block := lively().blocks[4]
	for _, lose := range []func(ethdb.KeyValueStore){
		func(db ethdb.KeyValueStore) { rawdb.DeleteHeaderNumber(db, block.Hash()) },
		func(db ethdb.KeyValueStore) { rawdb.DeleteTxLookupEntry(db, block.Transactions()[0].Hash()) },
	} {
		p, scrubber := frozen(t, rawdb.PathScheme), newReknit(t)
		scrubber.run(p.command("check")...).exits(0)
		p.editKeys(func(ethdb.KeyValueStore) {})
		scrubber.run(p.command("check")...).exits(0)
		p.editKeys(lose)
		equal(t, "the faults", scrubber.run(p.command("check")...).exits(3).verdict().Faults, p.check(3).verdict().Faults)
	}
}
