package interop

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/rawdb"

	"reknit/interop/geth/fixture"
)

// These report, and judge only the results: the times depend on the machine.
var paceDir = flag.String("pace-dir", "", "a folder for the large databases on which to time the gate and the scrub; it needs 8 GB")

const largeCacheMiB = 512

// large gives the database of this name, and writes it if it is not there yet.
func large(t *testing.T, name string, write func(dir string)) patient {
	if *paceDir == "" {
		t.Skip("a benchmark: give -pace-dir")
	}
	dir := filepath.Join(*paceDir, name)
	if _, err := os.Stat(dir); err != nil {
		check(os.RemoveAll(dir + ".new"))
		write(dir + ".new")
		check(os.Rename(dir+".new", dir))
	}
	return patient{&geth{t: t, dir: dir}, fixture.PebbleV2}
}

// logTimes reports the median of three runs, each of which gives its own time.
func logTimes(t *testing.T, what string, run func() time.Duration) {
	times := []time.Duration{run(), run(), run()}
	slices.Sort(times)
	t.Logf("%s: %.2f s (%.2f to %.2f)", what, times[1].Seconds(), times[0].Seconds(), times[2].Seconds())
}

func (r reknit) timed(args ...string) time.Duration {
	start := time.Now()
	run := r.run(args...)
	<-run.ended
	took := time.Since(start)
	run.exits(0)
	return took
}

func TestGatePace(t *testing.T) {
	p := large(t, "long", func(dir string) {
		fixture.Write(dir, fixture.PebbleV2, rawdb.PathScheme, fixture.Shape{Accounts: 1_000_000}, fixture.Loss{}, largeCacheMiB)
		fixture.WriteEmptyBlocks(dir, fixture.PebbleV2, 20_000_000, largeCacheMiB)
		fixture.Spread(dir, 18<<10, largeCacheMiB)
	})
	tables := p.files(tableFiles)
	t.Logf("%d tables", len(tables))
	logTimes(t, "check --quick", func() time.Duration { return newReknit(t).timed(p.command("check", "--quick")...) })

	timeRepair := func(what, file string, harm func([]byte) []byte, flags ...string) {
		sound := must(os.ReadFile(file))
		check(os.WriteFile(file, harm(slices.Clone(sound)), 0o644))
		defer func() { check(os.WriteFile(file, sound, 0o644)) }()
		logTimes(t, "repair --quick of "+what, func() time.Duration {
			took := newReknit(t).timed(p.command("repair", append(flags, "--quick", "--yes")...)...)
			p.repair("--undo", "--yes").exits(0)
			return took
		})
	}
	timeRepair("a cut index of bodies", p.ancient("chain/bodies.cidx"), func(index []byte) []byte { return index[:len(index)-6*1000] })
	for what, key := range map[string]string{"account nodes": "A\x07", "storage nodes": "O\x77", "flat accounts": "a\x77", "blocks' numbers": "H\x77"} {
		table := tables[slices.IndexFunc(tables, func(table string) bool {
			first, _ := keysOf(table)
			return first > key && first[0] == key[0]
		})]
		zeroSector := func(contents []byte) []byte {
			clear(contents[4096:8192])
			return contents
		}
		timeRepair("a sector of "+what, table, zeroSector, "--error", table)
	}
}

func TestScrubPace(t *testing.T) {
	p := large(t, "wide", func(dir string) {
		fixture.Write(dir, fixture.PebbleV2, rawdb.PathScheme, fixture.Shape{Accounts: 10_000}, fixture.Loss{}, largeCacheMiB)
		fixture.WriteChain(dir, fixture.PebbleV2, 6000, largeCacheMiB)
	})
	scrubber := newReknit(t)
	logTimes(t, "a first check", func() time.Duration { return scrubber.timed(p.command("check", "--rescan")...) })
	logTimes(t, "a second check", func() time.Duration { return scrubber.timed(p.command("check")...) })
	logTimes(t, "a second check, live", func() time.Duration { return scrubber.timed(p.command("check", "--live")...) })
}
