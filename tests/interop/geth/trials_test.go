package interop

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/core/rawdb"
)

var (
	trialCount = flag.Int("trials", 2000, "how many seeded trials of several harms to run")
	sampleRate = flag.Int("sample", 1, "take one in so many of the single harms")
	keptDir    = flag.String("keep", "", "a folder for the harmed files of the trials that fail")
)

// trial is a node with a past that has been harmed.
type trial struct {
	t        *testing.T
	past     past
	harmed   patient
	injuries []injury
	// wasRestarted says that geth has run on the harmed files.
	wasRestarted bool
}

func (tr trial) fail(format string, args ...any) {
	tr.t.Helper()
	if *keptDir != "" {
		check(os.CopyFS(*keptDir+"/"+tr.t.Name(), os.DirFS(tr.harmed.dir)))
	}
	tr.t.Fatalf("%v: %v, restarted: %t\n%s", tr.past, tr.injuries, tr.wasRestarted, fmt.Sprintf(format, args...))
}

func (tr trial) hasHit(pattern string) bool {
	return slices.ContainsFunc(tr.injuries, func(own injury) bool { return regexp.MustCompile(pattern).MatchString(own.kind) })
}

// isHistoryErased is so if geth has run without the id of its state, and has erased that history itself.
func (tr trial) isHistoryErased() bool {
	return tr.wasRestarted && slices.ContainsFunc(tr.injuries, func(own injury) bool { return own.key == "LastStateID" })
}

func (tr trial) hasFlippedBitIn(name string) bool {
	return slices.ContainsFunc(tr.injuries, func(own injury) bool { return own.how == "bit" && strings.Contains(own.kind, name) })
}

// hasLostAllTables is so if its only table is harmed, or if geth has run without their list, and deleted them.
func (tr trial) hasLostAllTables() bool {
	if tr.wasRestarted && tr.hasHit(`chaindata/(marker\.manifest|CURRENT)`) {
		return true
	}
	isWhole := func(own injury) bool {
		return strings.HasSuffix(own.kind, ".sst") && own.how != "bit" && own.how != "sector"
	}
	return slices.ContainsFunc(tr.injuries, isWhole) && len(tr.harmed.files(tableFiles)) <= 1
}

// examine leaves out the index of logs where no harm has reached it, since that takes half of the time.
func (tr trial) examine(g *geth) examination {
	isInEngine := func(own injury) bool { return own.key != "" || filepath.Dir(own.kind) == "geth/chaindata" }
	g.indexesLogs = g.indexesLogs && slices.ContainsFunc(tr.injuries, isInEngine)
	return g.examine(tr.past.story())
}

// repair does as an operator would: it runs the command, and adds a folder that the message names.
func (tr trial) repair(p patient, flags ...string) *process {
	run := p.repair(append(flags, "--yes")...)
	if run.exitCode() == 1 && strings.Contains(run.stderr.String(), "run it with --ancient") {
		run = p.repair(append(flags, "--yes", "--ancient", p.ancient(""))...)
	}
	run.exitCode()
	return run
}

// confirm has geth judge an exit 0.
func (tr trial) confirm(p patient, result outcome) {
	tr.t.Helper()
	second := newReknit(tr.t).run(p.command("check")...)
	if second.exitCode() != 0 {
		tr.fail("a check after exit 0 says: %s%s", &second.stderr, &second.stdout)
	}
	sound, found := tr.past.record(tr.t), tr.examine(p.geth)
	if found.refusal != "" || found.head != *result.StartsAt {
		tr.fail("geth was to start at %d, and is at %d: %s%s", *result.StartsAt, found.head, found.refusal, found.log)
	}
	kept := sound.verdict.Chain.Head
	if result.Erases > 0 {
		kept = found.head
	} else if tr.wasRestarted || tr.hasHit(`\.log$|MANIFEST`) {
		// Nothing tells a log or a manifest that has lost its end from one that a crash has torn.
		kept = second.verdict().Chain.Head
	}
	if result.did("trim_history") || result.did("heal_head") || tr.isHistoryErased() {
		maps.DeleteFunc(found.lacks, func(own lack, _ bool) bool { return own.what == "rollback" })
	}
	// Nothing names the values of old trie nodes, and the verdict says that they are not checked.
	// Nothing tells an archive that has lost all its states from another node, and the verdict names that loss.
	hasLostAllStates := tr.past.scheme == rawdb.HashScheme && tr.hasLostAllTables()
	if tr.hasFlippedBitIn("trienode.value") || tr.hasFlippedBitIn("trienode.key") || hasLostAllStates {
		maps.DeleteFunc(found.lacks, func(own lack, _ bool) bool { return strings.HasPrefix(own.what, "old state") })
	}
	// A sound node's own crash excuses none of the blocks that this one was to keep.
	excused := examination{lacks: maps.Clone(sound.lacks)}
	maps.DeleteFunc(excused.lacks, func(own lack, _ bool) bool { return own.block > sound.head })
	if lacks := found.without(excused).lacksUpTo(kept); len(lacks) > 0 {
		tr.fail("after exit 0 (%v) geth lacks %d things: %.40q\n%s", result.Steps, len(lacks), lacks[:min(len(lacks), 12)], found.log)
	}
}

// ensureNoLoss has geth judge a repair that wrote, and left something.
func (tr trial) ensureNoLoss(p patient, result outcome) {
	tr.t.Helper()
	after := tr.examine(p.geth)
	if result.NextStep.MayStart && (after.refusal != "" || after.head != *result.StartsAt || after.lacks[lack{"import", 0}]) {
		tr.fail("%q, and geth is at %d: %s%s", result.NextStep.Text, after.head, after.refusal, after.log)
	}
	if !result.Applied {
		return
	}
	before := tr.examine(tr.harmed.copy(tr.t))
	if before.refusal != "" {
		return
	}
	// Before the repair, geth answers for old states as if the erased blocks had changed nothing.
	if tr.isHistoryErased() {
		maps.DeleteFunc(after.lacks, func(own lack, _ bool) bool { return strings.HasPrefix(own.what, "old state") })
	}
	if lost := after.without(before).lacksUpTo(before.head); after.refusal != "" || len(lost) > 0 && after.head == before.head || after.head < before.head && !result.did("cut_journal") {
		tr.fail("geth was at %d, and after %v is at %d and lacks %.40q: %s", before.head, result.Steps, after.head, lost[:min(len(lost), 12)], after.refusal)
	}
}

// run repairs with no source, and then with a full copy if need be. It says how that ended.
func (tr trial) run() string {
	tr.t.Helper()
	alone := patient{tr.harmed.copy(tr.t), tr.harmed.engine}
	run := tr.repair(alone)
	switch run.exitCode() {
	case 0:
		result := run.outcome()
		tr.confirm(alone, result)
		if !result.Applied {
			return "no damage"
		}
		return "mended with no source"
	case 3:
		if result := run.outcome(); result.Applied || result.NextStep.MayStart {
			tr.ensureNoLoss(alone, result)
		}
	}

	helped := patient{tr.harmed.copy(tr.t), tr.harmed.engine}
	full := tr.past.node(tr.t)
	from := []string{"--from", full.dir}
	if full.hasColdDisk {
		from = append(from, "--from", full.ancient(""))
	}
	run = tr.repair(helped, from...)
	if run.exitCode() == 3 && run.outcome().NextStep.Action == "replace_secret" {
		remove(helped.dir + "/geth/jwtsecret")
		run = tr.repair(helped, from...)
	}
	if strings.Contains(run.stderr.String(), "newer than this") && slices.ContainsFunc(tr.injuries, func(own injury) bool { return own.how == "bit" }) {
		return "no verdict: a flipped bit reads as a newer version"
	}
	if run.exitCode() != 0 && tr.wasRestarted && strings.Contains(tr.harmed.node.stderr.String(), "Writing default main-net genesis") {
		return "not mended: geth has replaced the chain with mainnet's genesis"
	}
	if run.exitCode() != 0 {
		tr.fail("a full copy does not mend it: %s%s", &run.stderr, &run.stdout)
	}
	tr.confirm(helped, run.outcome())
	return "mended from a copy"
}

func TestStartOfSoundNodesIsPredictedAndTheyGetNoWrite(t *testing.T) {
	for _, past := range append(allPasts(), manyTables) {
		t.Run(past.String(), func(t *testing.T) {
			t.Parallel()
			p, sound := past.node(t), past.record(t)
			t.Logf("%v starts at %d of %d, erases %d, lacks %.30q", past, sound.head, sound.verdict.Chain.Head, sound.verdict.Erases, sound.lacksUpTo(sound.head))
			equal(t, "the start", sound.refusal, "")
			equal(t, "the block", sound.head, *sound.verdict.StartsAt)
			equal(t, "what is unknown", strings.Join(sound.verdict.Unknown, ", "), "")
			for own := range sound.lacks {
				isErased := own.block > sound.head && (sound.verdict.Erases > 0 || own.block > sound.verdict.Chain.Head)
				isPruned := past.kind == "pruned" && own.block > 0 && own.block < prunedBefore
				equal(t, fmt.Sprint(own, " being expected"), isErased || isPruned, true)
			}
			equal(t, "erasing", sound.lacks[lack{"block", sound.head + 1}] && sound.head < sound.verdict.Chain.Head, sound.verdict.Erases > 0)

			files := fileStamps(p.dir)
			p.repair("--yes", "--from", later(t).dir, "--peer", later(t).start().enode.URLv4()).exits(0)
			equal(t, "the files being unchanged", maps.Equal(files, fileStamps(p.dir)), true)
		})
	}
}

// eachInjury tries each harm alone on its own copy of the node.
func eachInjury(t *testing.T, past past, hows ...string) {
	random, sound := rand.New(rand.NewPCG(1, 0)), past.record(t)
	injuries := append(sound.keyInjuries(random), past.node(t).fileInjuries(random, hows...)...)
	eachSeed(t, len(injuries) / *sampleRate, func(t *testing.T, seed int, random *rand.Rand) string {
		one := injuries[seed**sampleRate+random.IntN(*sampleRate)]
		tr := trial{t: t, past: past, harmed: past.node(t), injuries: []injury{one}}
		if one.key != "" {
			tr.harmed.injureKeys(sound, tr.injuries)
		} else {
			tr.harmed.injureFile(one)
		}
		return one.group() + ": " + tr.run()
	})
}

func TestStartAfterEverySingleHarm(t *testing.T) {
	for _, past := range allPasts() {
		t.Run(past.String(), func(t *testing.T) { eachInjury(t, past, "delete", "cut", "zero") })
	}
}

func TestStartAfterSingleHarmsToManyTables(t *testing.T) {
	tables := len(manyTables.node(t).files(tableFiles))
	t.Logf("%d tables", tables)
	equal(t, "having 50 tables", tables >= 50, true)
	eachInjury(t, manyTables, "delete", "cut", "zero", "sector", "bit")
}

func TestStartAfterSeveralHarms(t *testing.T) {
	pasts := allPasts()
	eachSeed(t, *trialCount, func(t *testing.T, seed int, random *rand.Rand) string {
		past := pasts[random.IntN(len(pasts))]
		sound, count := past.record(t), 1+random.IntN(10)
		tr := trial{t: t, past: past, harmed: past.node(t), wasRestarted: seed%3 == 0}
		pick := func(all []injury) injury { return all[random.IntN(len(all))] }
		for range count {
			if random.IntN(3) == 0 {
				tr.injuries = append(tr.injuries, pick(sound.keyInjuries(random)))
			}
		}
		tr.harmed.injureKeys(sound, tr.injuries)
		for len(tr.injuries) < count {
			one := pick(tr.harmed.fileInjuries(random, "delete", "cut", "zero", "sector", "bit"))
			tr.harmed.injureFile(one)
			tr.injuries = append(tr.injuries, one)
		}
		if tr.wasRestarted {
			tr.harmed.restart()
			return "restarted: " + tr.run()
		}
		return tr.run()
	})
}

// restart runs geth as a service would, for as long as it takes to start or to fail.
func (g *geth) restart() {
	g.node = g.runNode("--exec", "0", "console")
	defer g.node.kill()
	g.node.soon(func() bool { return false })
}
