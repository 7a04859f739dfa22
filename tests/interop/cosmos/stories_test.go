package cosmos

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
)

func newVictim(t *testing.T, p *past) victim {
	return victim{rand.New(rand.NewPCG(1, 0)), t, p, p.copy(t)}
}

func TestEveryPastIsSound(t *testing.T) {
	for _, p := range pasts {
		t.Run(p.String(), func(t *testing.T) {
			t.Parallel()
			expectSound(t, p.copy(t))
		})
	}
}

func TestOldVersionsAreCheckedAndMended(t *testing.T) {
	v := newVictim(t, pasts[0])
	db := v.open("application")
	check(db.DeleteSync(nodeKey("bank", 30, 2)))
	check(db.DeleteSync([]byte("s/40")))
	check(db.Close())
	expect(t, 0, "check", v.home)
	if faults := expect(t, 3, "check", "--versions", "all", v.home).Faults; faults["history"] == 0 || faults["metadata"] != 1 {
		t.Fatal(faults)
	}
	expect(t, 0, "repair", "--yes", "--versions", "all", "--from", v.past.copy(t), v.home)
	db = v.open("application")
	if !must(db.Has(nodeKey("bank", 30, 2))) {
		t.Fatal("the node is not back under its key")
	}
	check(db.Close())
	v.past.judge(t, v.home)
}

// IAVL's pruner takes a hole in a version for the end of it, and deletes all that comes after.
func TestANodeThatPrunesNeedsItsOldVersionsWhole(t *testing.T) {
	harmed := func() victim {
		v := newVictim(t, pasts[2])
		db := v.open("application")
		defer db.Close()
		// Every block changes the root's children, so the newest version does not use this one.
		check(db.DeleteSync(nodeKey("bank", pastHeight-8, 2)))
		check(db.DeleteSync(nodeKey("bank", pastHeight-8, 3)))
		return v
	}
	home := harmed().home
	expect(t, 0, "check", "--versions", "newest", home)
	if checked := expect(t, 3, "check", home); !strings.Contains(checked.text, "prunes_live_nodes") {
		t.Fatal(checked.text)
	}
	// It prunes in the background, and may stop before it has begun.
	for height, err := judgedHeight, error(nil); err == nil; height += 20 {
		if height > 4*judgedHeight {
			t.Fatal("the node has pruned through the hole unharmed")
		}
		tryNode("run", "-until", height, home)
		_, err = tryNode("audit", home)
	}
	for _, remedy := range [][]any{{"--discard", "history"}, {"--from", pasts[2].copy(t)}} {
		v := harmed()
		expect(t, 0, append([]any{"repair", "--yes", v.home}, remedy...)...)
		v.past.judge(t, v.home)
		expectSound(t, v.home)
	}
}

// CometBFT verifies the extensions of the newest commit when it starts.
func TestAnAlteredVoteExtensionIsMended(t *testing.T) {
	v := newVictim(t, pasts[1])
	db, key := v.open("blockstore"), fmt.Append(nil, "EC:", pastHeight)
	var commit cmtproto.ExtendedCommit
	check(commit.Unmarshal(must(db.Get(key))))
	for _, vote := range commit.ExtendedSignatures {
		if len(vote.ExtensionSignature) > 0 {
			v.flip(vote.ExtensionSignature)
		}
	}
	check(db.SetSync(key, must(commit.Marshal())))
	check(db.Close())
	expect(t, 3, "check", v.home)
	expect(t, 0, "repair", "--yes", v.home)
	v.past.judge(t, v.home)
}

// The synced node numbers its nodes in another way than its source, and has no old versions.
func TestSourcesAreMatchedByHash(t *testing.T) {
	for _, flag := range []string{"--from", "--rpc"} {
		v := newVictim(t, pasts[4])
		v.editNodes(400, lose)
		v.editKeys("application", "s/k:bank/f", 2000, lose)
		v.editKeys("application", "s/k:acc/s", 300, lose)
		expect(t, 3, "repair", v.home)
		source := pasts[0].copy(t)
		if flag == "--rpc" {
			source = pasts[0].serve(t)
		}
		expect(t, 0, "repair", "--yes", flag, source, v.home)
		v.past.judge(t, v.home)
	}
}

func TestAWrongBinaryIsUndoneBySettingBack(t *testing.T) {
	p := pasts[0]
	home := p.copy(t)
	node(t, "run", "-wrong-from", pastHeight+1, "-until", pastHeight+1, home)
	expect(t, 0, "repair", "--yes", "--to-height", pastHeight-20, home)
	p.judge(t, home)
}

func TestASetBackIsRefusedAcrossAnUpgradeOrPrunedBlocks(t *testing.T) {
	upgraded := pasts[0].copy(t)
	node(t, "run", "-upgrade-at", pastHeight+2, "-until", pastHeight+4, upgraded)
	for home, reason := range map[string]string{upgraded: "upgraded at height 76", pasts[2].copy(t): "block 11 is pruned"} {
		before := digests(home, "")
		if refusal := expect(t, 1, "repair", "--yes", "--to-height", 10, home); !strings.Contains(refusal.text, reason) {
			t.Fatal(refusal.text)
		}
		expectUnchanged(t, before, home, "")
	}
}

func TestALostSigningStateIsNamedAndNotRestored(t *testing.T) {
	home := pasts[0].copy(t)
	check(os.Remove(filepath.Join(home, "data/priv_validator_state.json")))
	before := digests(home, "")
	expect(t, 3, "repair", "--yes", "--from", pasts[0].copy(t), home)
	expectUnchanged(t, before, home, "")
}

func TestAMendedValidatorRejoinsWithoutSigningTwice(t *testing.T) {
	var homes []any
	var addresses, peers []string
	for range 4 {
		homes, addresses = append(homes, t.TempDir()), append(addresses, freeAddress())
	}
	for index, id := range strings.Fields(node(t, append([]any{"init"}, homes...)...)) {
		peers = append(peers, id+"@"+addresses[index])
	}
	launch := func(index int) *running {
		others := slices.Delete(slices.Clone(peers), index, index+1)
		return start(t, "-p2p", addresses[index], "-peers", strings.Join(others, ","), homes[index])
	}
	first, other := launch(0), launch(1)
	launch(2)
	launch(3)
	first.await(t, "vote 12 ")
	first.kill()

	v := victim{rand.New(rand.NewPCG(1, 0)), t, pasts[0], homes[0].(string)}
	signer := digests(v.home, "priv_validator")
	v.editNodes(20, lose)
	v.editKeys("state", "stateKey", 1, lose)
	expect(t, 3, "check", v.home)
	expect(t, 0, "repair", "--yes", v.home)
	expect(t, 0, "repair", "--yes", "--to-height", 5, v.home)
	expectUnchanged(t, signer, v.home, "priv_validator")

	second := launch(0)
	second.await(t, "vote ")
	last := slices.Max(slices.Collect(maps.Keys(appHashes(other.printed())))) + 10
	second.await(t, fmt.Sprint("commit ", last+1, " "))
	other.await(t, fmt.Sprint("commit ", last+1, " "))
	if appHashes(second.printed())[last] != appHashes(other.printed())[last] {
		t.Fatal("the mended validator has another app hash")
	}
	signed, highest := map[string]string{}, 0
	for line := range strings.Lines(first.printed() + second.printed()) {
		var height int
		var step, block string
		var isSigned bool
		if _, err := fmt.Sscanf(line, "vote %d %s %s %t", &height, &step, &block, &isSigned); err != nil {
			continue
		}
		if height < highest {
			t.Fatalf("after height %d it was asked to sign at %d", highest, height)
		}
		highest, step = height, fmt.Sprint(height, "/", step)
		if earlier, ok := signed[step]; isSigned && ok && earlier != block {
			t.Fatalf("it signed both %s and %s at %s", earlier, block, step)
		} else if isSigned {
			signed[step] = block
		}
	}
	if highest < last-5 {
		t.Fatalf("it voted only up to height %d of %d", highest, last)
	}
}

// IAVL writes a commit of more than 100 kB in several batches, with the root last.
func TestAKillWithinALargeCommitIsJudgedAsTheNodeFares(t *testing.T) {
	base := t.TempDir()
	node(t, "init", "-grow", 1500, base)
	node(t, "run", "-until", 2, base)
	twin := appHashes(node(t, "run", "-until", 4, copyOf(t, base)))[4]
	failures := 0
	for write := 2; write <= 14; write += 2 {
		home := copyOf(t, base)
		tryNode("run", "-kill-at-write", write, "-until", 4, home)
		output, _ := tryNode("run", "-until", 4, copyOf(t, home))
		survives, checked := appHashes(output)[4] == twin, reknit(t, "check", home)
		t.Logf("write %d: the node survives: %t; the check exits with %d: %v", write, survives, checked.code, checked.Faults)
		if !survives {
			failures++
		}
		// A wrong fast index shows only once a block reads it.
		if survives != (checked.code == 0) && checked.Faults["flat"] == 0 {
			t.Fatal(checked.text)
		}
		expect(t, 0, "repair", "--yes", home)
		if appHashes(node(t, "run", "-until", 4, home))[4] != twin {
			t.Fatal("the mended node has another app hash")
		}
	}
	if failures == 0 {
		t.Fatal("no kill fell within the commit")
	}
}
