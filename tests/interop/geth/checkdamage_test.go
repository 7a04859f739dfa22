package interop

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethdb"

	"reknit/interop/geth/fixture"
)

// tableFiles matches .sst and .ldb.
const tableFiles = "*.[sl][sd][tb]"

// harm damages the state that is on disk, in any engine.
func (p patient) harm(harm func(*vandal)) {
	p.edit(func(db ethdb.Database) {
		harm(newVandal(db, p.scheme, rawdb.ReadHeadBlock(db).Root()))
	})
}

func TestCheckFindsNodesAndCode(t *testing.T) {
	inEachEngineAndScheme(t, func(t *testing.T, engine, scheme string) {
		p := imported(t, engine, scheme)
		p.harm(func(v *vandal) {
			v.drop(last(v.towardsAccount(address(1))))
			v.alter(last(v.towardsAccount(address(2))))
			v.drop(v.towardsSlot(fading, 0)[0])
			v.alter(v.towardsSlot(busy, 7)[1])
			v.dropCode(testChain().genesis.Alloc[busy].Code)
			shared := testChain().genesis.Alloc[twins[0]].Code
			rawdb.WriteCode(v.db, crypto.Keccak256Hash(shared), shared[1:])
		})
		result := p.finds(faultCounts{Nodes: 4, Codes: 2})
		equal(t, "admitting the unseen", result.NotChecked[0], "below_holes")

		text, lastLine := p.checkText(3)
		contains(t, text, "affects all storage of account "+strings.ToLower(fading.Hex()), "missing code", "wrong code")
		contains(t, lastLine, "reknit repair")
	})
}

func TestCheckFindsADamagedRootNode(t *testing.T) {
	for name, harm := range map[string]func(*vandal, node){"missing": (*vandal).drop, "wrong": (*vandal).alter} {
		t.Run(name, func(t *testing.T) {
			inBothSchemes(t, func(t *testing.T, scheme string) {
				p := imported(t, fixture.PebbleV2, scheme)
				root := p.finds(faultCounts{}).Root
				p.harm(func(v *vandal) { harm(v, v.nodes[0]) })
				result := p.finds(faultCounts{Nodes: 1})
				equal(t, "the root", result.Root, root)
				equal(t, "the defect", result.Findings[0].Defect, name)
			})
		})
	}
}

func TestCheckFindsFlatFaults(t *testing.T) {
	inEachEngineAndScheme(t, func(t *testing.T, engine, scheme string) {
		p := imported(t, engine, scheme)
		p.edit(func(db ethdb.Database) {
			other := rawdb.ReadAccountSnapshot(db, hashOf(address(3)))
			rawdb.DeleteAccountSnapshot(db, hashOf(address(1)))
			rawdb.WriteAccountSnapshot(db, hashOf(address(2)), other)
			rawdb.WriteAccountSnapshot(db, word(1), other)
			rawdb.WriteStorageSnapshot(db, hashOf(fading), hashOfSlot(1), []byte{9})
			rawdb.WriteStorageSnapshot(db, hashOf(address(3)), word(1), []byte{9})
			rawdb.WriteStorageSnapshot(db, word(2), word(1), []byte{9})
			for slot := range 200 {
				rawdb.DeleteStorageSnapshot(db, hashOf(twins[1]), hashOfSlot(slot))
			}
		})
		result := p.finds(faultCounts{Flat: 206})
		equal(t, "the findings", len(result.Findings), 7)
		equal(t, "the faults listed", bytes.Count(must(os.ReadFile(result.FaultList)), []byte("\n")), 206)

		text, _ := p.checkText(3)
		contains(t, text, "200 missing flat slots: affects account "+strings.ToLower(twins[1].Hex()))
	})
}

func hashOfSlot(slot int) common.Hash {
	return crypto.Keccak256Hash(word(slot).Bytes())
}

// files gives the engine's files that match a pattern, by name.
func (p patient) files(pattern string) []string {
	return must(filepath.Glob(filepath.Join(fixture.Chaindata(p.dir), pattern)))
}

func largest(files []string) string {
	return slices.MaxFunc(files, func(a, b string) int {
		return cmp.Compare(must(os.Stat(a)).Size(), must(os.Stat(b)).Size())
	})
}

func rewrite(file string, change func(contents []byte) []byte) {
	check(os.WriteFile(file, change(must(os.ReadFile(file))), 0o600))
}

func flipBit(contents []byte) []byte {
	contents[len(contents)/2] ^= 4
	return contents
}

func zeroSector(contents []byte) []byte {
	clear(contents[len(contents)/2:][:512])
	return contents
}

// compacted has its state in tables alone, all of them live.
func compacted(t *testing.T, engine, scheme string) patient {
	return patient{engine: engine, geth: fromTemplate(t, scheme, "compacted-"+engine, func() *geth {
		p := generated(t, engine, scheme, 8000)
		p.edit(func(db ethdb.Database) { check(db.Compact(nil, nil)) })
		// The engine may leave replaced tables for its next start to delete.
		p.edit(func(ethdb.Database) {})
		return p.geth
	})}
}

func TestCheckFindsDamagedFiles(t *testing.T) {
	table := func(p patient) string { return largest(p.files(tableFiles)) }
	harms := []struct {
		kind       string
		file       func(patient) string
		change     func([]byte) []byte
		losesState bool
	}{
		{"flipped_bit", table, flipBit, false},
		{"bad_block", table, zeroSector, true},
		{"cut_table", table, cutInHalf, true},
		{"lost_table", table, nil, true},
		{"bad_manifest", patient.manifest, nil, false},
	}
	inEachEngineAndScheme(t, func(t *testing.T, engine, scheme string) {
		compacted(t, engine, scheme).finds(faultCounts{})
		for _, harm := range harms {
			p := compacted(t, engine, scheme)
			file := harm.file(p)
			if harm.change == nil {
				check(os.Remove(file))
			} else {
				rewrite(file, harm.change)
			}
			result := p.check(3).verdict()
			equal(t, harm.kind+": damaged files", result.Faults.Files, 1)
			equal(t, harm.kind+": being named", slices.ContainsFunc(result.Damage, func(found struct{ File, Kind string }) bool {
				return found.Kind == harm.kind
			}), true)
			// A lost range may take the records that name the state with it.
			hasLostState := result.Faults != faultCounts{Files: 1} || result.Root == ""
			equal(t, harm.kind+": losing state", hasLostState, harm.losesState)
		}
	})
}

func TestCheckFindsADamagedLog(t *testing.T) {
	inEachEngine(t, func(t *testing.T, engine string) {
		p := compacted(t, engine, rawdb.PathScheme)
		p.edit(func(db ethdb.Database) {
			for n := range 3000 {
				rawdb.WritePreimages(db, map[common.Hash][]byte{word(n): []byte("a recent write")})
			}
		})
		p.finds(faultCounts{})
		rewrite(largest(p.files("*.log")), zeroSector)
		equal(t, "the kind", p.finds(faultCounts{Files: 1}).Damage[0].Kind, "bad_log")
	})
}

func TestCheckVerifiesKeysOutsideTheState(t *testing.T) {
	inEachEngineAndScheme(t, func(t *testing.T, engine, scheme string) {
		// Random, so that compression leaves it to be found, and in blocks with no other key.
		noise := func(n int) (value []byte) {
			for i := range 200 {
				value = append(value, hashOfSlot(n*200+i).Bytes()...)
			}
			return value
		}
		p, prefixes := compacted(t, engine, scheme), "\x00BHbhr\xff"
		p.edit(func(db ethdb.Database) {
			for n := range 3 * len(prefixes) {
				check(db.Put([]byte{prefixes[n/3], 0xff, byte(n)}, noise(n)))
			}
			check(db.Compact(nil, nil))
		})
		p.finds(faultCounts{})
		for _, table := range p.files(tableFiles) {
			rewrite(table, func(contents []byte) []byte {
				for n := 1; n < 3*len(prefixes); n += 3 {
					if at := bytes.Index(contents, noise(n)[1000:1064]); at >= 0 {
						clear(contents[at:][:64])
					}
				}
				return contents
			})
		}
		result := p.check(3).verdict()
		equal(t, "the damaged blocks", len(result.Damage), len(prefixes))
		equal(t, "the faults", result.Faults, faultCounts{Files: result.Faults.Files})
	})
}
