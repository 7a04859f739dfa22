package interop

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/rawdb"

	"reknit/interop/geth/fixture"
)

var (
	harmCount = flag.Int("harms", 30, "how many random harms to mend")
	killCount = flag.Int("kills", 12, "how many repairs to kill")
)

var engines = []string{fixture.PebbleV2, fixture.PebbleV1, fixture.LevelDB}

// census counts how trials ended.
type census struct {
	sync.Mutex
	counts map[string]int
}

// eachSeed runs trials side by side, and logs how many ended in each way.
func eachSeed(t *testing.T, count int, trial func(t *testing.T, seed int, random *rand.Rand) string) {
	ends := census{counts: map[string]int{}}
	t.Run("seed", func(t *testing.T) {
		for seed := range count {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				end := trial(t, seed, rand.New(rand.NewPCG(uint64(seed), 0)))
				ends.Lock()
				defer ends.Unlock()
				ends.counts[end]++
			})
		}
	})
	for _, end := range slices.Sorted(maps.Keys(ends.counts)) {
		t.Logf("%4d  %s", ends.counts[end], end)
	}
}

// harmAtRandom flips a bit or zeroes a sector at any byte of the engine's files, or cuts or removes
// any one of them.
func (p patient) harmAtRandom(random *rand.Rand) (harm, file string) {
	files := slices.Concat(p.files(tableFiles), p.files("*.log"), p.files("MANIFEST-*"), p.files("CURRENT"), p.files("OPTIONS-*"), p.files("marker.*"))
	size := func(file string) int { return int(must(os.Stat(file)).Size()) }
	total := 0
	for _, file := range files {
		total += size(file)
	}
	at := random.IntN(total)
	for _, file = range files {
		if at < size(file) {
			break
		}
		at -= size(file)
	}

	switch harm = fileHarms[random.IntN(len(fileHarms))]; harm {
	case "cut":
		files = slices.DeleteFunc(files, func(file string) bool { return size(file) == 0 })
		file = files[random.IntN(len(files))]
		at = random.IntN(size(file))
	case "loss":
		file = files[random.IntN(len(files))]
	}
	harmFile(file, harm, at, random)
	return harm, filepath.Base(file)
}

var fileHarms = []string{"bit", "sector", "cut", "loss"}

func harmFile(file, harm string, at int, random *rand.Rand) {
	switch harm {
	case "bit":
		rewrite(file, func(contents []byte) []byte {
			contents[at] ^= 1 << random.IntN(8)
			return contents
		})
	case "sector":
		rewrite(file, func(contents []byte) []byte {
			clear(contents[at&^4095 : min(len(contents), at|4095+1)])
			return contents
		})
	case "cut":
		check(os.Truncate(file, int64(at)))
	default:
		remove(file)
	}
}

func TestMendRandomHarms(t *testing.T) {
	eachSeed(t, *harmCount, func(t *testing.T, seed int, random *rand.Rand) string {
		scheme := rawdb.PathScheme
		if seed%5 == 4 {
			scheme = rawdb.HashScheme
		}
		p := grown(t, engines[seed%3], scheme)
		original := p.original()
		harm, file := p.harmAtRandom(random)
		run := p.repair("--yes")
		run.exitCode()
		t.Log(p.engine, scheme, harm, file, run.stderr.String())
		result := run.outcome()
		if !result.Complete {
			run.exits(3)
			if result.Left.Nodes+result.Left.Codes > 0 {
				result.Lost = append(result.Lost, fmt.Sprintf("(nodes: %t, code: %t)", result.Left.Nodes > 0, result.Left.Codes > 0))
			}
			return fmt.Sprintf("%s, %s: left %s", scheme, harm, strings.Join(result.Lost, " "))
		}

		run.exits(0)
		keys := differences(p.contents(), original)
		end := "mended, with every key as before"
		switch {
		case len(keys) == 0 && !result.Applied:
			end = "no damage: the engine does not need that file or byte"
		case len(keys) == 0:
		case result.LogCut || !result.Applied && strings.HasSuffix(file, ".log"):
			end = "as after a crash, and geth imports the last blocks again"
			p.goesOn(largeChain())
			p.finds(faultCounts{})
		default:
			end = "mended, but for keys that geth does not need"
			p.isAsBefore(result, original, largeChain())
		}
		return fmt.Sprintf("%s, %s: %s", scheme, harm, end)
	})
}

func TestMendSurvivesKills(t *testing.T) {
	eachSeed(t, *killCount, func(t *testing.T, seed int, random *rand.Rand) string {
		p := grown(t, engines[seed%3], rawdb.PathScheme)
		original := p.original()
		rewrite(p.stateTable(), zeroSector)
		if random.IntN(3) == 0 {
			remove(p.manifest())
		}
		damaged := fileHashes(p.dir)

		// Writing takes a small part of the time, so each kill waits for one of its steps.
		steps := []string{"reknit-repair", "reknit-repair/scratch/new/MANIFEST-*", "reknit-repair/1", "reknit-repair/1/old/*.log", "reknit-repair/1/undoing.json"}
		step, flags := steps[random.IntN(len(steps))], []string{"--yes"}
		if step == last(steps) {
			p.mends()
			flags = append(flags, "--undo")
		}
		run := p.repair(flags...)
		for len(p.files(step)) == 0 && !run.hasEnded() {
			time.Sleep(20 * time.Microsecond)
		}
		time.Sleep(time.Duration(random.IntN(500)) * time.Microsecond)
		run.kill()
		records := p.files("reknit-repair/1/*.json")
		phase := "before the exchange, or after its undoing"
		if len(records) > 0 {
			phase = filepath.Base(records[0])
		}

		if seed%2 == 0 {
			equal(t, "complete", p.repair("--yes").exits(0).outcome().Complete, true)
			equal(t, "the keys that differ", len(differences(p.contents(), original)), 0)
		}
		undo := p.repair("--undo", "--yes")
		if undo.exitCode() != 0 {
			equal(t, "having nothing to undo", len(records) == 0 && seed%2 == 1, true)
			contains(t, undo.stderr.String(), "no repair")
		}
		p.hasFiles(damaged)
		return "killed in " + phase
	})
}
