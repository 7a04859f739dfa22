package interop

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"
)

// patientWith gives a stopped geth at patientHeight, and the entries that `harm` cost it.
func patientWith(t *testing.T, scheme string, harm func(*vandal)) (*geth, entries) {
	g := gethAt(t, scheme, patientHeight)
	return g, g.damage(testChain().root(patientHeight), harm)
}

// widespread damage has some of everything, both in what later blocks change and in what they don't.
func widespread(v *vandal) {
	for i, n := range v.nodes[1:] {
		switch {
		case n.owner == hashOf(fading):
		case i%97 == 0:
			v.drop(n)
		case i%97 == 50:
			v.alter(n)
		}
	}
	// The whole way to a slot that changes all the time, each hole below the last.
	for _, n := range append(v.towardsAccount(busy)[1:], v.towardsSlot(busy, 7)...) {
		v.drop(n)
	}
	v.alter(last(v.towardsAccount(twins[0])))
	for _, twin := range twins {
		way := v.towardsSlot(twin, 141)
		v.drop(way[0])
		v.alter(way[1])
		v.drop(last(way))
	}
	v.dropCode(testChain().genesis.Alloc[busy].Code)
}

// repairRun is one reknit data directory at work on one geth.
type repairRun struct {
	reknit
	patient *geth
	out     string
}

func newRepair(t *testing.T, patient *geth, name string) repairRun {
	return repairRun{newReknit(t), patient, filepath.Join(t.TempDir(), name)}
}

func (r repairRun) start(flags ...string) *process {
	return r.run(append([]string{"repair", "--rpc", r.patient.rpcURL, "--out", r.out}, flags...)...)
}

func (r repairRun) ends(code int, outcome string, flags ...string) report {
	r.t.Helper()
	result := r.start(flags...).exits(code).report()
	equal(r.t, "the outcome", result.Outcome, outcome)
	equal(r.t, "complete", result.Complete, outcome == "whole")
	return result
}

func (r repairRun) hasNoPatch() {
	r.t.Helper()
	_, err := os.Stat(r.out)
	equal(r.t, "the absence of a patch", os.IsNotExist(err), true)
}

func (r repairRun) hasPatch(want entries) {
	r.t.Helper()
	if got := readPatch(r.out); !maps.Equal(got, want) {
		r.t.Fatalf("the patch has %d entries, which are not the %d that were lost", len(got), len(want))
	}
}

// importPatch takes the steps that the command prints.
func (r repairRun) importPatch() {
	r.patient.stop()
	r.patient.run("db", "import", r.out).exits(0)
}

// failedImport gives the log of a copy of `g` that fails to import the next blocks.
func failedImport(t *testing.T, g *geth) string {
	return g.copy(t).run("import", testChain().export(t, patientHeight, chainHeight)).exits(1).stderr.String()
}

func importsTheRest(t *testing.T, g *geth) {
	g.run("import", "--nocompaction", testChain().export(t, patientHeight, chainHeight)).exits(0)
	equal(t, "geth's traversal at the new head", g.traversalPasses(), true)
	equal(t, "the new head's root", g.start().headRoot(), testChain().root(chainHeight))
}

func TestRepairMendsWhatGethCannot(t *testing.T) {
	for _, peerHeight := range []int{patientHeight, aheadHeight} {
		t.Run(fmt.Sprint("peer ahead by ", peerHeight-patientHeight), func(t *testing.T) {
			inBothSchemes(t, func(t *testing.T, scheme string) {
				patient, lost := patientWith(t, scheme, widespread)
				equal(t, "geth's traversal before", patient.traversalPasses(), false)
				failedImport(t, patient)
				r := newRepair(t, patient.start(), "le patch é.rlp")

				diagnosis := newRepair(t, patient, "unused")
				equal(t, "the scheme", diagnosis.ends(3, "damaged").Scheme, scheme)
				diagnosis.hasNoPatch()

				peer := gethAt(t, scheme, peerHeight).start()
				flags := []string{"--peer", peer.enode.URLv4()}
				if peerHeight > patientHeight {
					flags = append(flags, "--follow", peer.rpcURL)
				}
				result := r.ends(0, "patched", flags...)
				r.hasPatch(lost)
				equal(t, "whether any node was rebuilt", result.Rebuilt > 0, peerHeight > patientHeight)
				t.Logf("%d keys, %d of them rebuilt", result.Patched, result.Rebuilt)

				// Until the patch is imported, the state is not called whole.
				check(os.Remove(r.out))
				r.ends(0, "patched")
				r.hasPatch(lost)

				r.importPatch()
				patient.run("db", "import", r.out).exits(0)
				equal(t, "geth's traversal after", patient.traversalPasses(), true)
				patient.start()
				equal(t, "whether it walked again", r.ends(0, "whole").NodesRead > 3000, true)
				equal(t, "whether a stale diagnosis is redone", diagnosis.ends(0, "whole").NodesRead > 3000, true)
				patient.stop()
				importsTheRest(t, patient)
			})
		})
	}
}

func TestRepairListsWhatIsUnrecoverable(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		var gone node
		patient, recoverable := patientWith(t, scheme, func(v *vandal) {
			// The peer has deleted this slot since, so nobody knows its key.
			gone = last(v.towardsSlot(fading, 0))
			v.drop(gone)
			delete(v.lost, string(v.key(gone)))
			v.drop(last(v.towardsAccount(address(1))))
		})
		peer := gethAt(t, scheme, aheadHeight).start()
		r := newRepair(t, patient.start(), "patch.gz")
		flags := []string{"--peer", peer.enode.URLv4(), "--follow", peer.rpcURL, "--give-up-after", "5s"}
		result := r.ends(3, "partial", flags...)
		equal(t, "faults", len(result.Faults), 1)
		equal(t, "the fault", result.Faults[0].Hash, gone.hash.Hex())
		equal(t, "its account", result.Faults[0].Owner, hashOf(fading).Hex())
		r.hasPatch(recoverable)

		r.importPatch()
		patient.start()
		equal(t, "faults after the import", r.ends(3, "damaged").Unrepaired, 1)
	})
}

func TestRepairStartsFromAnErrorLine(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		patient, lost := patientWith(t, scheme, func(v *vandal) {
			for _, n := range v.towardsSlot(twins[0], 141)[1:] {
				v.drop(n)
			}
		})
		log := failedImport(t, patient)
		line := regexp.MustCompile(`.*missing trie node.*`).FindString(log)
		explained := newReknit(t).run("explain", log).exits(0).stdout.String()
		contains(t, explained, `"kind":"nodes"`)
		contains(t, explained, `/geth/chaindata"`)
		peer := gethAt(t, scheme, patientHeight).start()
		r := newRepair(t, patient.start(), "patch")

		ownerless := regexp.MustCompile(`missing trie node \w+ `).FindString(line) +
			regexp.MustCompile(`\(path \w*\)`).FindString(line)
		r.ends(3, "unknown", "--error", ownerless)
		r.ends(3, "damaged", "--error", line)
		result := r.ends(0, "patched", "--error", line, "--peer", peer.enode.URLv4())
		equal(t, "whether it read little", result.NodesRead < 100, true)
		r.hasPatch(lost)
		r.importPatch()

		// An import that was cut off mends the place named, and not what lies below it.
		left := patient.damage(testChain().root(patientHeight), func(v *vandal) {
			v.drop(last(v.towardsSlot(twins[0], 141)))
		})
		patient.start()
		r.ends(0, "patched", "--error", line)
		r.hasPatch(left)
		r.importPatch()
		patient.start()
		r.ends(0, "sound", "--error", line)
		patient.stop()
		importsTheRest(t, patient)
	})
}

func TestRepairLeavesAHealthyGethAlone(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		patient := gethAt(t, scheme, aheadHeight).start()
		r := newRepair(t, patient, "patch")
		r.ends(0, "whole", "--peer", patient.enode.URLv4())

		pruned := patient.call(nil, "eth_getBalance", common.Address{}, "0x5")
		r.ends(0, "pruned", "--error", pruned.Error())
		r.ends(3, "unknown", "--error", fmt.Sprintf("missing trie node %x (path 0a01) <nil>", word(1)))
		r.ends(3, "head", "--error", fmt.Sprintf(`lvl=error msg="Failed to create sealing context" `+
			`err="missing trie node %x (path ) state %#x is not available"`, word(1), word(1)))
		contains(t, r.start("--error", "out of gas").exits(1).stderr.String(), "Paste the whole line")

		patient.stop()
		r.ends(3, "resync", "--error", "pebble/table: invalid table 000123 (checksum mismatch at 1/2)")
		r.hasNoPatch()
	})
}

func TestRepairExplainsAHealthyLogAsNoFault(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		log := gethAt(t, scheme, patientHeight).run("import", testChain().export(t, patientHeight, chainHeight))
		explained := newReknit(t).run("explain", log.exits(0).stderr.String()).exits(0).stdout.String()
		contains(t, explained, `"kind":"unknown"`)
		contains(t, explained, `/geth/chaindata"`)
	})
}

func TestRepairWalksALargeState(t *testing.T) {
	patient := newGeth(t, rawdb.PathScheme, genesisOf(population(50_000))).start()
	result := newRepair(t, patient, "patch").ends(0, "whole")
	t.Logf("%d nodes in %.1f s: %.0f a second", result.NodesRead, result.Seconds, float64(result.NodesRead)/result.Seconds)
}
