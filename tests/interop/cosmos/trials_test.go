package cosmos

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	firstSeed = flag.Int("seed", 1, "the seed of the first trial")
	trials    = flag.Int("trials", 1000, "how many trials to run")
)

// TestTrials harms a node, and requires that every exit 0 be true.
func TestTrials(t *testing.T) {
	var mutex sync.Mutex
	byHarm, total := map[string]map[string]int{}, map[string]int{}
	t.Run("seed", func(t *testing.T) {
		for seed := *firstSeed; seed < *firstSeed+*trials; seed++ {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			p, h := pasts[random.IntN(len(pasts))], harms[seed%len(harms)]
			t.Run(fmt.Sprint(seed, "-", h.name, "-", p), func(t *testing.T) {
				t.Parallel()
				outcome := trial(victim{random, t, p, p.copy(t)}, h)
				t.Log("outcome:", outcome)
				mutex.Lock()
				defer mutex.Unlock()
				if byHarm[h.name] == nil {
					byHarm[h.name] = map[string]int{}
				}
				byHarm[h.name][outcome]++
				total[outcome]++
			})
		}
	})
	for _, name := range slices.Sorted(maps.Keys(byHarm)) {
		t.Log(name, byHarm[name])
	}
	alone := total["in place"] + total["set back"] + total["old versions given up"]
	t.Logf("%v: %d of %d damaged nodes were mended with no source", total, alone, alone+total["from a copy"]+total["from RPC"])
}

func trial(v victim, h harm) string {
	t, home := v.t, v.home
	h.apply(v)
	before, signer := digests(home, ""), digests(home, "priv_validator")
	checked := reknit(t, "check", home)
	expectUnchanged(t, before, home, "")
	if checked.code == 0 {
		v.past.judge(t, home)
		return "sound"
	}
	if checked.code != 3 || strings.HasSuffix(h.name, "kill") || h.name == "kill-in-commit" {
		t.Fatalf("the check exited with %d:\n%s", checked.code, checked.text)
	}
	outcome, repair := "in place", reknit(t, "repair", "--yes", home)
	if repair.Applied && v.IntN(4) == 0 {
		expect(t, 0, "repair", "--undo", "--yes", home)
		expectUnchanged(t, before, home, "")
		repair = reknit(t, "repair", "--yes", home)
	}
	switch {
	case repair.code == 0 && repair.SetBackTo > 0:
		outcome = "set back"
	case repair.code == 0:
	case repair.code != 3:
		t.Fatalf("the repair exited with %d:\n%s", repair.code, repair.text)
	case repair.Left["history"] > 0 && reknit(t, "repair", "--yes", home, "--discard", "history").code == 0:
		outcome = "old versions given up"
	default:
		flag, source := "--from", v.past.copy
		if outcome = "from a copy"; v.IntN(2) == 0 {
			flag, source, outcome = "--rpc", v.past.serve, "from RPC"
		}
		// Versions that were pruned, and have come back in part, are in no source.
		expect(t, 0, "repair", "--yes", flag, source(t), home, "--discard", "history")
	}
	expectUnchanged(t, signer, home, "priv_validator")
	v.past.judge(t, home)
	expect(t, 0, "check", home)
	return outcome
}
