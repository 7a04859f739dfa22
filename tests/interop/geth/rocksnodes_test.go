package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"

	"reknit/interop/geth/fixture"
)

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
