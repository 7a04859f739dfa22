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
	"testing"
)

var firstSeed = flag.Int("seed", 0, "the seed of the first trial on RocksDB")

// rocksTrial is a copy of a node.
type rocksTrial struct {
	*geth
	node rocksNode
	rocksCase
	harms []string
	// advice is the next step, or the error, of the last command.
	advice string
}

func newRocksTrial(t *testing.T, node rocksNode) *rocksTrial {
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS(node.dir)))
	return &rocksTrial{geth: &geth{t: t, dir: dir}, node: node, rocksCase: rocksCase{dir: dir, twinDir: node.dir, want: node.contents}}
}

func (tr *rocksTrial) database() string { return filepath.Join(tr.geth.dir, tr.node.database) }

// harmKeys deletes or alters a few keys of one kind, or a run of them.
func (tr *rocksTrial) harmKeys(random *rand.Rand) {
	kind := tr.node.kinds[random.IntN(len(tr.node.kinds))]
	keys, changes := slices.Sorted(maps.Keys(tr.want.under(kind))), entries{}
	tr.hasAlteredKeys = random.IntN(3) == 0
	at, isRun := random.IntN(len(keys)), random.IntN(2) == 0
	for range 1 + random.IntN(1<<random.IntN(7)) {
		if at++; !isRun {
			at = random.IntN(len(keys))
		}
		key := keys[at%len(keys)]
		changes[key] = ""
		if value := []byte(tr.want[key]); tr.hasAlteredKeys && len(value) > 0 {
			value[random.IntN(len(value))] ^= 1 << random.IntN(8)
			changes[key] = string(value)
		}
	}
	tr.node.library.edit(tr.database(), changes)
	tr.harms = append(tr.harms, fmt.Sprintf("keys %q: %d, altered: %t", kind, len(changes), tr.hasAlteredKeys))
}

// harmFile picks a kind of file first, since the small ones are no less exposed.
func (tr *rocksTrial) harmFile(random *rand.Rand) {
	patterns := []string{"*.sst", "*.sst", "*.sst", "*.sst", "*.blob", "*.blob", "*.log", "*.log", "MANIFEST-*", "MANIFEST-*", "CURRENT", "OPTIONS-*", "../DATABASE_METADATA.json"}
	var files []string
	for len(files) == 0 {
		files = must(filepath.Glob(filepath.Join(tr.database(), patterns[random.IntN(len(patterns))])))
		files = slices.DeleteFunc(files, func(file string) bool { return must(os.Stat(file)).Size() == 0 })
	}
	file := files[random.IntN(len(files))]
	at, harm := random.IntN(int(must(os.Stat(file)).Size())), fileHarms[random.IntN(len(fileHarms))]
	harmFile(file, harm, at, random)
	tr.isLogHarmed = tr.isLogHarmed || strings.HasSuffix(file, ".log") && harm != "bit"
	tr.harms = append(tr.harms, fmt.Sprintf("%s %s at %d", harm, filepath.Base(file), at))
}

func (tr *rocksTrial) keep() {
	if *keptDir != "" {
		check(os.CopyFS(filepath.Join(*keptDir, filepath.Base(tr.t.Name())), os.DirFS(tr.geth.dir)))
	}
}

// step runs reknit, and has RocksDB judge whatever it has written or called whole.
func (tr *rocksTrial) step(command string, flags ...string) (exitCode int) {
	run := newReknit(tr.t).run(tr.command(command, flags...)...)
	fail := func(problem any) {
		tr.keep()
		tr.t.Fatalf("%s, %q: after %s %q with exit %d: %v\n%s", filepath.Base(tr.node.dir), tr.harms, command, flags, exitCode, problem, &run.stderr)
	}
	if exitCode = run.exitCode(); exitCode == 1 {
		tr.advice = strings.TrimSpace(run.stderr.String())
		return exitCode
	} else if exitCode != 0 && exitCode != 3 {
		fail("it has crashed")
	}
	tr.advice = run.outcome().NextStep.Text
	if exitCode == 3 && (command == "check" || !run.outcome().Applied) {
		return exitCode
	}
	var err error
	if tr.got, err = tr.node.library.dumpCopy(tr.database()); err != nil {
		fail(err)
	}
	isNewFamily := func(key string) bool { return key[0] == 0 && tr.want[key] == "" }
	if err = tr.got.sameAs(tr.want, isNewFamily); err == nil && exitCode == 0 {
		err = tr.node.judge(tr.rocksCase)
	}
	if err != nil {
		fail(err)
	}
	return exitCode
}

func (tr *rocksTrial) mend(isUndone bool) (end string) {
	before := fileHashes(tr.geth.dir)
	if tr.step("check") == 0 {
		return "sound"
	}
	exitCode := tr.step("repair", "--yes")
	if isUndone && !maps.Equal(fileHashes(tr.geth.dir), before) {
		tr.repair("--undo", "--yes").exits(0)
		tr.hasFiles(before)
		equal(tr.t, "the second repair's exit code", tr.repair("--yes").exitCode(), exitCode)
	}
	if exitCode == 0 {
		return "mended alone"
	}
	if tr.node.library == nethermindLibrary {
		tr.hasFiles(before)
		return "left alone, as another client's"
	}
	backup := newRocksTrial(tr.t, tr.node).geth.dir
	if tr.step("repair", "--yes", "--from", backup) == 0 {
		return "mended from a copy"
	}
	tr.hasDiscarded = true
	if tr.step("repair", "--yes", "--from", backup, "--discard", "history,logs") == 0 {
		return "mended from a copy, with --discard"
	}
	tr.t.Logf("not mended: %s, %q: %s", filepath.Base(tr.node.dir), tr.harms, tr.advice)
	tr.keep()
	return "not mended"
}

// mendQuickly tells a quick repair which file is harmed. What it calls mended must be whole.
func (tr *rocksTrial) mendQuickly() (end string) {
	if tr.step("repair", "--yes", "--quick", "--error", strings.Fields(tr.harms[0])[1]) != 0 {
		return tr.mend(false)
	}
	if tr.step("check") != 0 {
		tr.t.Fatalf("%q: after a quick repair: %s", tr.harms, tr.advice)
	}
	return "sound or mended alone, by --quick"
}

func TestRocksTrials(t *testing.T) {
	names := slices.Sorted(maps.Keys(rocksNodes))
	eachSeed(t, *trialCount, func(t *testing.T, seed int, _ *rand.Rand) string {
		seed += *firstSeed
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		tr := newRocksTrial(t, rocksNodes[names[seed%len(names)]]())
		lot := random.IntN(10)
		if lot < 4 && len(tr.node.kinds) > 0 {
			tr.harmKeys(random)
		}
		if lot >= 3 || len(tr.harms) == 0 {
			tr.harmFile(random)
		}
		if lot >= 7 {
			return tr.mendQuickly()
		}
		return tr.mend(random.IntN(4) == 0)
	})
}

func TestRocksSoundNodesAreWhole(t *testing.T) {
	for name, node := range rocksNodes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr := newRocksTrial(t, node())
			if tr.step("check") != 0 || tr.step("check", "--quick") != 0 || tr.step("check", "--live") != 0 {
				t.Fatal(tr.advice)
			}
		})
	}
}
