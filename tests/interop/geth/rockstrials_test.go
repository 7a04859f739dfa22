package interop

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"

	"reknit/interop/geth/fixture"
)

var firstSeed = flag.Int("seed", 0, "the seed of the first trial on RocksDB")

// rocksNode is a sound data directory that trials start from.
type rocksNode struct {
	dir, database string
	library       rocksLibrary
	contents      entries
	// kinds are the prefixes of the keys that reknit checks.
	kinds []string
	// judge says why the client could not work with these entries.
	judge func(rocksCase) error
}

// rocksCase is what a judge gets after an exit 0.
type rocksCase struct {
	dir, twinDir string
	got, want    entries
	// A log that has lost its end looks like that of a crash, which loses the newest writes.
	isLogHarmed                  bool
	hasAlteredKeys, hasDiscarded bool
}

var besuKinds = []string{
	fixture.BesuHeader, fixture.BesuBody, fixture.BesuReceipts, fixture.BesuCanonical, fixture.BesuDifficulty,
	fixture.BesuForest, fixture.BesuAccount, fixture.BesuCode, fixture.BesuSlot, fixture.BesuTrie, fixture.BesuTrieLog,
	fixture.BesuTrie + "worldRoot", fixture.BesuTrie + "worldBlockHash", fixture.BesuTrie + "flatDbStatus",
	fixture.BesuVariable + "chainHeadHash",
}

// The small ones are real. rocksdbjni writes the large ones.
var rocksNodes = map[string]func() rocksNode{
	"bonsai-250":                         sync.OnceValue(func() rocksNode { return sharedBesu("bonsai-250") }),
	"bonsai-500":                         sync.OnceValue(func() rocksNode { return sharedBesu("bonsai-500") }),
	"bonsai-500-wal-only":                sync.OnceValue(func() rocksNode { return sharedBesu("bonsai-500-wal-only") }),
	"bonsai-archive-500":                 sync.OnceValue(func() rocksNode { return sharedBesu("bonsai-archive-500") }),
	"bonsai-mainnet-999":                 sync.OnceValue(func() rocksNode { return sharedBesu("bonsai-mainnet-999") }),
	"bonsai-partial-code-by-account-500": sync.OnceValue(func() rocksNode { return sharedBesu("bonsai-partial-code-by-account-500") }),
	"forest-500":                         sync.OnceValue(func() rocksNode { return sharedBesu("forest-500") }),
	"forest-v1-2020":                     sync.OnceValue(func() rocksNode { return sharedBesu("forest-v1-2020") }),
	"large-bonsai":                       sync.OnceValue(func() rocksNode { return largeBesu(false, olderBesuLibrary) }),
	"large-forest":                       sync.OnceValue(func() rocksNode { return largeBesu(true, besuLibrary) }),
	"large-fukuii":                       sync.OnceValue(largeFukuii),
	"large-other":                        sync.OnceValue(largeOther),
}

func templateDir(name string) string {
	dir := filepath.Join(templates.dir, "rocksdb", name)
	check(os.MkdirAll(dir, 0o755))
	return dir
}

func (n rocksNode) read() rocksNode {
	n.contents = must(n.library.dumpCopy(filepath.Join(n.dir, n.database)))
	n.kinds = slices.DeleteFunc(slices.Clone(n.kinds), func(kind string) bool { return len(n.contents.under(kind)) == 0 })
	return n
}

func sharedBesu(name string) rocksNode {
	dir, library := templateDir(name), besuLibrary
	archive := filepath.Join(env("REKNIT_DATA"), "besu", name+".tar.gz")
	check(exec.Command("tar", "--extract", "--strip-components=1", "--file", archive, "--directory", dir).Run())
	if name == "forest-v1-2020" {
		library = olderBesuLibrary
	}
	return rocksNode{dir: dir, database: "database", library: library, kinds: besuKinds, judge: judgeBesu}.read()
}

// largeGeth has the state and the chain of every large node.
var largeGeth = sync.OnceValues(func() (string, common.Hash) {
	dir := templateDir("geth")
	state := fixture.Write(dir, fixture.PebbleV2, rawdb.PathScheme, fixture.Shape{Accounts: 10_000}, fixture.Loss{}, smallCacheMiB)
	fixture.WriteChain(dir, fixture.PebbleV2, 20, smallCacheMiB)
	return dir, state.Root
})

var gethInUse sync.Mutex

func largeEntries(isForest bool) entries {
	gethInUse.Lock()
	defer gethInUse.Unlock()
	all := entries{}
	dir, _ := largeGeth()
	fixture.AsBesu(dir, fixture.PebbleV2, isForest, func(key, value string) { all[key] = value })
	return all
}

func largeBesu(isForest bool, library rocksLibrary) rocksNode {
	dir := templateDir(fmt.Sprint("besu-", isForest))
	isOfState := func(key string) bool { return key[1] != 1 && len(key) > 20 }
	library.create(fixture.NewBesu(dir, isForest), largeEntries(isForest), isOfState)
	return rocksNode{dir: dir, database: "database", library: library, kinds: besuKinds, judge: judgeBesu}.read()
}

func largeFukuii() rocksNode {
	_, root := largeGeth()
	f, all, blobs := fukuii{&geth{dir: templateDir("fukuii")}, "basic"}, largeEntries(true), map[common.Hash][]byte{}
	state := headState{blobs: blobs, codes: map[common.Hash][]byte{}}
	_, codes := nodeReader(func(_ common.Hash, _ []byte, hash common.Hash) []byte {
		blobs[hash] = []byte(all[fixture.BesuForest+string(hash[:])])
		return blobs[hash]
	}).walk(root)
	for hash := range codes {
		state.codes[hash] = []byte(all[fixture.BesuForest+string(hash[:])])
	}
	header := *testChain().blocks[patientHeight-1].Header()
	header.Root = root
	contents := f.entries(&header, state)
	for key, body := range all.under(fixture.BesuBody) {
		contents[cell("b", []byte(key))] = body
	}
	fukuiiLibrary.create(f.database(), contents, func(key string) bool { return key[1] == 'n' && len(key) == 34 })
	judge := func(c rocksCase) error {
		return c.got.sameAs(c.want, func(key string) bool {
			isOfState := key[0] == 1 && (key[1] == 'n' || key[1] == 'c') && len(key) == 34
			isMended := isOfState && key[1] == 'n' && c.got[key] == f.wrap(blobs[common.BytesToHash([]byte(key))], neverPruned)
			// Nothing refers to a node whose deletion is lost.
			isUnused := c.want[key] == "" && strings.HasSuffix(key, "gone") && (key[1] == 'n' || key[1] == 'c')
			// reknit says that it does not check the notes by which nodes are pruned.
			return !isMended && !isUnused && !strings.HasPrefix(key, cell("n", []byte("sck")))
		})
	}
	return rocksNode{dir: f.dir, database: "rocksdb", library: fukuiiLibrary, kinds: []string{"\x01c"}, judge: judge}.read()
}

// largeOther has the kinds of indexes and filters that only Nethermind uses.
func largeOther() rocksNode {
	dir, contents := templateDir("other"), entries{}
	for key, value := range largeEntries(false) {
		if key[1] == 1 {
			contents[cell("blocks", []byte(key))] = value
		} else if strings.HasPrefix(key, fixture.BesuAccount) || strings.HasPrefix(key, fixture.BesuSlot) {
			contents[cell("default", []byte(key))] = value
		}
	}
	isLate := func(key string) bool { return strings.HasPrefix(key, cell("default", []byte(fixture.BesuSlot))) }
	nethermindLibrary.create(dir, contents, isLate)
	judge := func(c rocksCase) error {
		return c.got.sameAs(c.want, func(key string) bool { return !(c.isLogHarmed && isLate(key) && c.got[key] == "") })
	}
	return rocksNode{dir: dir, database: ".", library: nethermindLibrary, judge: judge}.read()
}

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
		return tr.mend(random.IntN(4) == 0)
	})
}

func TestRocksSoundNodesAreWhole(t *testing.T) {
	for name, node := range rocksNodes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr := newRocksTrial(t, node())
			if tr.step("check") != 0 {
				t.Fatal(tr.advice)
			}
		})
	}
}

// A geth of the same chain has state and blocks in other forms.
func TestRocksBesuIsMendedFromGeth(t *testing.T) {
	for _, name := range []string{"large-bonsai", "large-forest"} {
		tr, lost := newRocksTrial(t, rocksNodes[name]()), entries{}
		for key := range tr.want {
			isNote := strings.HasPrefix(key, fixture.BesuVariable) || len(key) < 20
			if !isNote && key[len(key)-1]%4 == 0 && !strings.HasPrefix(key, fixture.BesuTransaction) {
				lost[key] = ""
			}
		}
		tr.node.library.edit(tr.database(), lost)
		tr.node.library.dump(tr.database())
		equal(t, "the exit code with no source", tr.step("repair", "--yes"), 3)
		source, _ := largeGeth()
		equal(t, "the exit code", tr.step("repair", "--yes", "--from", (&geth{dir: source}).copy(t).dir), 0)
	}
}
