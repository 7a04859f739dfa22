package interop

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"

	"reknit/interop/geth/fixture"
)

func (v *vandal) dropFlat(account common.Address) {
	rawdb.DeleteAccountSnapshot(v.db, hashOf(account))
}

// loseForGood takes both copies of an account's leaf.
func (v *vandal) loseForGood(account common.Address) {
	v.drop(last(v.towardsAccount(account)))
	v.dropFlat(account)
}

func TestMendRebuildsTrieAndFlatStateFromEachOther(t *testing.T) {
	harms := map[string]func(*vandal){
		"nodes": func(v *vandal) {
			for i, n := range v.nodes {
				if i%23 == 0 {
					v.drop(n)
				} else if i%23 == 11 {
					v.alter(n)
				}
			}
		},
		"flat": func(v *vandal) {
			other := rawdb.ReadAccountSnapshot(v.db, hashOf(address(3)))
			v.dropFlat(address(1))
			rawdb.WriteAccountSnapshot(v.db, hashOf(address(2)), other)
			rawdb.WriteAccountSnapshot(v.db, word(1), other)
			rawdb.WriteStorageSnapshot(v.db, word(2), word(1), []byte{9})
			for slot := range 200 {
				rawdb.DeleteStorageSnapshot(v.db, hashOf(twins[1]), hashOfSlot(slot))
			}
		},
		"both": func(v *vandal) {
			if v.scheme == rawdb.HashScheme {
				// Nothing leads to a node below a hole there, so the two lie apart.
				v.drop(last(v.towardsAccount(address(1))))
				v.dropFlat(address(2))
				return
			}
			for n := 1; n < 200; n += 2 {
				way := v.towardsAccount(address(n))
				for _, inner := range way[:len(way)-1] {
					v.drop(inner)
				}
				if n%4 == 1 {
					v.drop(last(way))
				} else {
					v.dropFlat(address(n))
				}
			}
		},
	}
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			inEachEngineAndScheme(t, func(t *testing.T, engine, scheme string) {
				p := imported(t, engine, scheme)
				original := p.contents()
				p.harm(harm)
				p.settle()
				p.isAsBefore(p.mends(), original, testChain())
			})
		})
	}
}

func TestMendFindsAnOlderVersionInALowerLevel(t *testing.T) {
	inEachEngine(t, func(t *testing.T, engine string) {
		p := imported(t, engine, rawdb.PathScheme)
		original := p.contents()
		p.settle()
		p.harm(func(v *vandal) {
			v.loseForGood(address(1))
			v.dropCode(testChain().genesis.Alloc[busy].Code)
		})
		p.isAsBefore(p.mends(), original, testChain())
	})
}

// beyondSelfHelp has lost a code, and an account that no block changes.
func beyondSelfHelp(t *testing.T, scheme string) (patient, entries) {
	p := imported(t, fixture.PebbleV2, scheme)
	original := p.contents()
	p.harm(func(v *vandal) {
		v.loseForGood(address(1))
		v.drop(v.towardsAccount(address(1))[1])
		v.dropCode(testChain().genesis.Alloc[busy].Code)
	})
	p.settle()
	return p, original
}

func TestMendTakesTheRestFromABackupOfAnyKind(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		p, original := beyondSelfHelp(t, scheme)
		text, lastLine := p.repairText(3, "--yes")
		contains(t, text, "Not mended", "missing node")
		contains(t, lastLine, "--from", "--peer")
		equal(t, "advising a resync", strings.Contains(text, "resync"), false)
		contains(t, p.repair("--from", t.TempDir()).exits(1).stderr.String(), "cannot take values from")
		contains(t, p.repair("--from", p.dir).exits(1).stderr.String(), "name another copy")

		// It stands at the genesis, so the lost inner node has changed since.
		backup := emptyGeth(t, setup{scheme: rawdb.PathScheme})
		check(must(fixture.Open(fixture.LevelDB, backup.dir, smallCacheMiB)).Close())
		backup.run("init", writeFile(t, "genesis.json", must(json.Marshal(testChain().genesis)))).exits(0)
		p.isAsBefore(p.mends("--from", backup.dir), original, testChain())
	})
}

func TestMendTakesTheRestFromReknitsOwnStore(t *testing.T) {
	p, original := beyondSelfHelp(t, rawdb.HashScheme)
	peer, r := gethAt(t, rawdb.HashScheme, patientHeight).start(), newReknit(t)
	r.succeeds("heal", "--root", testChain().root(patientHeight), "--peer", peer.enode.URLv4())
	p.isAsBefore(p.mends("--from", r.dir), original, testChain())
}

func TestMendTakesTheRestFromAPeerThatHasMovedOn(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		p := imported(t, fixture.PebbleV2, scheme)
		original := p.contents()
		p.harm(func(v *vandal) {
			v.loseForGood(address(1))
			v.dropCode(testChain().genesis.Alloc[busy].Code)
		})
		p.settle()
		peer := gethAt(t, rawdb.PathScheme, aheadHeight).start()
		enode := peer.enode.URLv4()

		mistyped := strings.Replace(enode, peer.peerAddress(), "127.0.0.1:1", 1)
		_, lastLine := p.repairText(3, "--yes", "--peer", mistyped, "--give-up-after", "1ms")
		contains(t, lastLine, "a --peer that answers")
		p.isAsBefore(p.mends("--peer", enode), original, testChain())
	})
}

func TestMendAdvisesAResyncOnlyAfterEverySource(t *testing.T) {
	p := imported(t, fixture.PebbleV2, rawdb.PathScheme)
	p.harm(func(v *vandal) {
		// The chain deletes this slot later on, so the peer no longer has it.
		v.drop(last(v.towardsSlot(fading, 0)))
		rawdb.DeleteStorageSnapshot(v.db, hashOf(fading), hashOfSlot(0))
	})
	p.settle()
	peer := gethAt(t, rawdb.PathScheme, aheadHeight).start()
	flags := []string{"--yes", "--peer", peer.enode.URLv4(), "--follow", peer.rpcURL}
	_, lastLine := p.repairText(3, flags...)
	contains(t, lastLine, "--from")
	_, lastLine = p.repairText(3, append(flags, "--from", p.copy(t).dir)...)
	contains(t, lastLine, "resync")
}

func TestMendFindsALeafAmongTheJournalsOldValues(t *testing.T) {
	p := imported(t, fixture.PebbleV2, rawdb.PathScheme)
	original := p.contents()
	p.harm(func(v *vandal) {
		// Block 100 changes this account and this slot, and the state on disk is older.
		for _, n := range append(v.towardsAccount(address(100*20)), v.towardsSlot(busy, 100*7%330)...) {
			v.drop(n)
		}
		v.dropFlat(address(100 * 20))
		rawdb.DeleteStorageSnapshot(v.db, hashOf(busy), hashOfSlot(100*7%330))
	})
	p.settle()
	p.isAsBefore(p.mends(), original, testChain())
}

// buffered has its genesis on disk. Its first blocks are in the journal's write buffer, which keeps
// no old values.
func buffered(t *testing.T) patient {
	g := newGeth(t, rawdb.PathScheme, testChain().genesis)
	g.run("import", "--nocompaction", testChain().export(t, 0, patientHeight)).exits(0)
	p := patient{engine: fixture.PebbleV2, geth: g}
	p.forgetGenesisState()
	return p
}

func TestMendLetsGethStartIfTheJournalHasReplacedWhatIsLeft(t *testing.T) {
	p, paidInBlock5 := buffered(t), address(5*20)
	rootless := patient{engine: p.engine, geth: p.copy(t)}
	p.harm(func(v *vandal) { v.loseForGood(paidInBlock5) })
	p.settle()
	result := p.repair("--yes").exits(3).outcome()
	equal(t, "the harmless faults", result.Harmless, 1)
	equal(t, "being able to start", result.NextStep.MayStart, true)
	p.works(testChain())

	// Without the root node on disk, geth would discard the journal.
	rootless.harm(func(v *vandal) {
		for _, n := range v.towardsAccount(paidInBlock5) {
			v.drop(n)
		}
		v.dropFlat(paidInBlock5)
	})
	rootless.settle()
	equal(t, "what is left", rootless.repair("--yes").exits(3).outcome().Left, faultCounts{Nodes: 1})
}

func TestMendMissesNoCodeThatOnlyTheJournalNeeds(t *testing.T) {
	p := buffered(t)
	p.harm(func(v *vandal) {
		v.loseForGood(busy)
		v.dropCode(testChain().genesis.Alloc[busy].Code)
	})
	p.settle()
	equal(t, "what is left", p.repair("--yes").exits(3).outcome().Left, faultCounts{Nodes: 1, Codes: 1})
}
