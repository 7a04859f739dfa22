package cosmos

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
)

var scrubs = flag.Int("scrubs", 200, "how many live checks to run, over both engines")

// The node makes blocks as fast as it can, and prunes its versions and its blocks.
func TestLiveChecksRaiseNoFalseAlarm(t *testing.T) {
	for _, engine := range []string{"goleveldb", "pebbledb"} {
		t.Run(engine, func(t *testing.T) {
			home := filepath.Join(t.TempDir(), "home")
			node(t, "init", "-engine", engine, "-keep", 20, "-grow", 20, home)
			running := start(t, home)
			running.await(t, "commit 35 ")
			first, tables := len(appHashes(running.printed())), map[string]bool{}
			for range *scrubs / 2 {
				expect(t, 0, "check", "--live", home)
				for _, table := range must(filepath.Glob(home + "/data/*.db/*.[ls][ds][bt]")) {
					tables[table] = true
				}
			}
			last := len(appHashes(running.printed()))
			running.await(t, fmt.Sprint("commit ", last+1, " "))
			t.Logf("%d checks during blocks %d to %d, with %d tables seen", *scrubs/2, first, last, len(tables))
		})
	}
}

// A quick check passes what a crash leaves. A quick repair that is told the harmed file leaves nothing
// for a full check or the node to find.
func TestQuickTrials(t *testing.T) {
	fitting := slices.DeleteFunc(slices.Clone(harms), func(h harm) bool {
		return !slices.Contains([]string{"flipped-bit", "lost-sector", "cut-table", "lost-table", "lost-current", "damaged-log", "newest-block", "consensus-state", "app-records", "timed-kill", "kill-in-commit"}, h.name)
	})
	for seed := *firstSeed; seed < *firstSeed+*trials/2; seed++ {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		p, h := pasts[random.IntN(len(pasts))], fitting[seed%len(fitting)]
		t.Run(fmt.Sprint(seed, "-", h.name, "-", p), func(t *testing.T) {
			t.Parallel()
			home := p.copy(t)
			before := digests(home, "")
			h.apply(victim{random, t, p, home})
			if h.name == "timed-kill" || h.name == "kill-in-commit" {
				expect(t, 0, "check", "--quick", home)
				return
			}
			repair := []any{"repair", "--quick", "--yes", home}
			after := digests(home, "")
			for _, file := range slices.Sorted(maps.Keys(after)) {
				if after[file] != before[file] {
					repair = append(repair, "--error", file)
				}
			}
			outcome := "alone"
			if reknit(t, repair...).code != 0 {
				expect(t, 0, append(repair, "--from", p.copy(t), "--discard", "history")...)
				outcome = "from a copy"
			}
			t.Log("outcome:", outcome)
			expect(t, 0, "check", home)
			p.judge(t, home)
		})
	}
}
