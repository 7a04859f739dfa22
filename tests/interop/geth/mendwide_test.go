package interop

import (
	"math"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"

	"reknit/interop/geth/fixture"
)

// widePatient gives a stopped one, and all that it holds.
func widePatient(t *testing.T, scheme string) (patient, entries) {
	p := patient{startedWide(t, scheme), fixture.PebbleV2}
	p.stop()
	p.forgetGenesisState()
	return p, p.contents()
}

// loseStorage takes the trie and the flat slots of the account `busy`.
func (v *vandal) loseStorage() {
	for _, n := range v.nodes {
		if n.owner == hashOf(busy) {
			rawdb.DeleteTrieNode(v.db, n.owner, []byte(n.path), n.hash, v.scheme)
		}
	}
	for slot := range len(wideGenesis().Alloc[busy].Storage) {
		rawdb.DeleteStorageSnapshot(v.db, hashOf(busy), hashOfSlot(slot))
	}
}

func TestMendFetchesALargeContractByRanges(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		p, original := widePatient(t, scheme)
		p.harm((*vandal).loseStorage)
		p.settle()

		const plenty = math.MaxInt32
		relay := newRelay(t, startedWide(t, scheme), plenty)
		p.holds(p.mends("--peer", relay.enode), original)
		// Node by node, every key comes with a hash or more.
		least := leafBytes(types.GenesisAlloc{busy: wideGenesis().Alloc[busy]})
		if sent := plenty - relay.allowance.Load(); sent > least*17/10 {
			t.Fatalf("geth sent %d bytes for %d bytes of keys", sent, least)
		}
	})
}

func TestMendCopiesALargeContract(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		p, original := widePatient(t, scheme)
		backup := p.copy(t)
		p.harm((*vandal).loseStorage)
		p.settle()
		p.holds(p.mends("--from", backup.dir), original)
	})
}

func TestMendFindsWhatALostRootNodeHid(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		p, original := widePatient(t, scheme)
		backup := p.copy(t)
		p.harm(func(v *vandal) {
			way := v.towardsAccount(address(1))
			v.drop(way[0])
			v.drop(way[1])
			v.drop(last(v.towardsAccount(address(2))))
			v.alter(last(v.towardsSlot(busy, 7)))
			v.dropFlat(address(3))
			rawdb.WriteStorageSnapshot(v.db, hashOf(busy), common.Hash{1}, []byte{9})
			v.dropCode(wideGenesis().Alloc[busy].Code)
		})
		p.settle()
		p.holds(p.mends("--from", backup.dir), original)
	})
}
