package interop

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/ethereum/go-ethereum/core/rawdb"
)

// gate runs the commands that ops/reknit-gate.conf puts before a start, as systemd would. It gives
// the first that fails, or the last.
func (g *geth) gate(settings map[string]string, lastRun string) (run *process) {
	ops, cache := env("REKNIT_OPS"), g.t.TempDir()
	variables := map[string]string{}
	for _, line := range regexp.MustCompile(`(?m)^(\w+)=(.*)$`).FindAllStringSubmatch(string(must(os.ReadFile(ops+"/client.env"))), -1) {
		variables[line[1]] = line[2]
	}
	variables["REKNIT_DIR"] = g.dir
	for name, value := range settings {
		variables[name] = value
	}
	check(os.MkdirAll(cache+"/reknit-gate/geth", 0o755))
	if lastRun != "" {
		check(os.WriteFile(cache+"/reknit-gate/geth/last-run.log", []byte(lastRun), 0o644))
	}
	unit := strings.NewReplacer("%C", cache, "%N", "geth").Replace(string(must(os.ReadFile(ops + "/reknit-gate.conf"))))
	for _, line := range regexp.MustCompile(`(?m)^ExecStartPre=(.*)$`).FindAllStringSubmatch(unit, -1) {
		words := strings.Fields(os.Expand(line[1], func(name string) string { return variables[name] }))
		if words[0] == "reknit" {
			words[0] = env("REKNIT_BIN")
		}
		if run = spawn(g.t, words[0], words[1:]...); run.exitCode() != 0 {
			break
		}
	}
	return run
}

var mendingGate = map[string]string{"REKNIT_GATE": "repair --yes"}

func TestGateUnitsAreValid(t *testing.T) {
	units := t.TempDir()
	install := func(name, as string) string {
		text := strings.ReplaceAll(string(must(os.ReadFile(env("REKNIT_OPS")+"/"+name))), "=reknit ", "="+env("REKNIT_BIN")+" ")
		check(os.MkdirAll(filepath.Dir(units+"/"+as), 0o755))
		check(os.WriteFile(units+"/"+as, []byte(text), 0o644))
		return units + "/" + as
	}
	install("reknit-gate.conf", "client.service.d/reknit-gate.conf")
	check(os.WriteFile(units+"/client.service", []byte("[Service]\nExecStart=/bin/true\n"), 0o644))
	output, err := exec.Command("systemd-analyze", "verify", units+"/client.service", install("reknit.service", "reknit.service"),
		install("reknit-scrub@.service", "reknit-scrub@geth.service"), install("reknit-scrub@.timer", "reknit-scrub@geth.timer")).CombinedOutput()
	// It only warns of a setting that it does not know.
	if err != nil || strings.Contains(string(output), units) {
		t.Fatal(err, string(output))
	}
}

func TestGateStopsACutFreezerAndMendsItIfChosen(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		g := frozen(t, scheme)
		g.gate(nil, "").exits(0)
		cutBy(g.ancient("chain/bodies.cidx"), 6*40)
		g.failsFirst()

		damaged := fileHashes(g.dir)
		contains(t, g.gate(nil, "").exits(3).stdout.String(), "If it were started, geth would cut the freezer back")
		g.hasFiles(damaged)
		contains(t, g.gate(mendingGate, "").exits(0).stdout.String(), "most of the data was not read", "Start geth")
		g.finds(faultCounts{})
		g.isWellAt(headHeight)
	})
}

func TestGateMendsTheTableThatGethDiedOf(t *testing.T) {
	p := manyTables.node(t)
	var harmed string
	// The first table that a start does not read, and that geth then fails on.
	for _, table := range p.files(tableFiles)[20:] {
		p, harmed = manyTables.node(t), filepath.Base(table)
		p.injureFile(injury{how: "sector", kind: "geth/chaindata/" + harmed, at: 0.3})
		if p.gate(nil, "").exitCode() == 0 {
			break
		}
	}
	inspection := p.copy(t).run("db", "inspect")
	inspection.exitCode()
	log := inspection.stderr.String() + inspection.stdout.String()
	contains(t, log, strings.TrimSuffix(harmed, ".sst"))

	p.gate(nil, log).exits(3)
	p.gate(mendingGate, log).exits(0)
	p.finds(faultCounts{})
	// The log now names a table that is gone.
	contains(t, p.gate(nil, log).exits(0).stdout.String(), "Not in use, and not read")
}

func TestGatePassesEverySoundNode(t *testing.T) {
	empty := emptyGeth(t, setup{scheme: rawdb.PathScheme})
	empty.gate(nil, "").exits(0)
	newGeth(t, rawdb.PathScheme, lively().genesis).gate(nil, "").exits(0)
	for _, past := range allPasts() {
		t.Run(past.String(), func(t *testing.T) {
			t.Parallel()
			p := past.node(t)
			quick, full := newReknit(t).run(p.command("check", "--quick")...).exits(0).verdict(), p.finds(faultCounts{})
			equal(t, "the start", [2]int{*quick.StartsAt, quick.Erases}, [2]int{*full.StartsAt, full.Erases})
		})
	}
}

// A quick check must stop every start that a full one calls unsafe. A quick repair that is told the
// harmed file must leave nothing for a full check to find.
func TestGateAfterAnyHarmToAFile(t *testing.T) {
	pasts := append(allPasts(), manyTables, manyTables, manyTables)
	eachSeed(t, *trialCount, func(t *testing.T, _ int, random *rand.Rand) string {
		past := pasts[random.IntN(len(pasts))]
		tr := trial{t: t, past: past, harmed: past.node(t)}
		all := tr.harmed.fileInjuries(random, "delete", "cut", "zero", "sector", "bit")
		tr.injuries = []injury{all[random.IntN(len(all))]}
		tr.harmed.injureFile(tr.injuries[0])

		quick, full := newReknit(t).run(tr.harmed.command("check", "--quick")...), newReknit(t).run(tr.harmed.command("check")...)
		if quick.exitCode() == 0 && (full.exitCode() == 1 || len(full.verdict().Hazards) > 0) {
			tr.fail("the gate is open, and a full check says: %s%s", &full.stderr, &full.stdout)
		}
		if quick.exitCode() != 0 && full.exitCode() == 0 {
			tr.fail("the gate stops a sound node: %s%s", &quick.stderr, &quick.stdout)
		}
		if full.exitCode() == 0 {
			return "no damage"
		}
		flags, end := []string{"--quick", "--error", tr.injuries[0].kind}, "mended with no source"
		p := patient{tr.harmed.copy(t), tr.harmed.engine}
		run := tr.repair(p, flags...)
		if run.exitCode() != 0 {
			if tr.repair(patient{tr.harmed.copy(t), tr.harmed.engine}).exitCode() == 0 {
				tr.fail("only a full repair mends it: %s%s", &run.stderr, &run.stdout)
			}
			backup := past.node(t)
			p, end = patient{tr.harmed.copy(t), tr.harmed.engine}, "mended from a copy"
			if run = tr.repair(p, append(flags, "--from", backup.dir, "--from", backup.ancient(""))...); run.exitCode() != 0 {
				return "not mended: " + tr.injuries[0].kind
			}
		}
		tr.confirm(p, run.outcome())
		if !run.outcome().Check.Quick {
			end += ", by a full check"
		}
		return end
	})
}

// keysOf gives the first and the last key of a table of Pebble's.
func keysOf(table string) (first, last string) {
	reader := must(sstable.NewMemReader(must(os.ReadFile(table)), sstable.ReaderOptions{}))
	keys := must(reader.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles))
	defer keys.Close()
	first = string(keys.First().K.UserKey)
	return first, string(keys.Last().K.UserKey)
}

// A service manager runs the gate again and again.
func TestGateStaysShutAfterARepairThatLeavesHoles(t *testing.T) {
	p := manyTables.node(t)
	// The flat state and the trie lose the same accounts, which no other file has.
	for _, table := range p.files(tableFiles) {
		if first, last := keysOf(table); first > "A\x04" && last < "A\x0c" || first > "a\x40" && last < "a\xc0" {
			remove(table)
		}
	}
	damaged := fileHashes(p.dir)
	p.gate(mendingGate, "").exits(3)
	p.hasFiles(damaged)

	equal(t, "a partial repair", p.repair("--yes").exits(3).outcome().Applied, true)
	contains(t, p.gate(nil, "").exits(1).stderr.String(), "run `reknit repair` again")
	p.gate(mendingGate, "").exits(3)
	p.gate(map[string]string{"REKNIT_GATE": "repair --yes --from " + manyTables.node(t).dir}, "").exits(0)
	p.gate(nil, "").exits(0)
	p.finds(faultCounts{})
}
