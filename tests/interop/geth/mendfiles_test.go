package interop

import (
	"bytes"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethdb"
	"github.com/ethereum/go-ethereum/p2p/enode"

	"reknit/interop/geth/fixture"
)

// stateTable holds trie nodes alone: the root and those after it, or those with the highest hashes.
func (p patient) stateTable() string {
	tables := slices.DeleteFunc(p.files(tableFiles), func(table string) bool { return must(os.Stat(table)).Size() < 1<<18 })
	if p.scheme == rawdb.PathScheme {
		return tables[0]
	}
	return last(tables)
}

func (p patient) manifest() string { return slices.Max(p.files("MANIFEST-*")) }

func (p patient) log() string { return slices.Max(p.files("*.log")) }

func (p patient) pointer() string {
	return last(append(p.files("CURRENT"), p.files("marker.manifest.*")...))
}

func remove(file string) { check(os.Remove(file)) }

func changed(change func([]byte) []byte) func(string) {
	return func(file string) { rewrite(file, change) }
}

func cutInHalf(contents []byte) []byte { return contents[:len(contents)/2] }

func zeroTail(contents []byte) []byte {
	clear(contents[len(contents)-512:])
	return contents
}

func TestMendReplacesDamagedFiles(t *testing.T) {
	harms := []struct {
		name string
		file func(patient) string
		harm func(string)
	}{
		{"bit in a table", patient.stateTable, changed(flipBit)},
		{"bad block", patient.stateTable, changed(zeroSector)},
		{"bad footer", patient.stateTable, changed(zeroTail)},
		{"cut table", patient.stateTable, changed(cutInHalf)},
		{"lost table", patient.stateTable, remove},
		{"bit in the manifest", patient.manifest, changed(flipBit)},
		{"cut manifest", patient.manifest, changed(func(contents []byte) []byte { return contents[:40] })},
		{"lost manifest", patient.manifest, remove},
		{"lost pointer", patient.pointer, remove},
		{"bit in the log", patient.log, changed(func(contents []byte) []byte { return append(flipBit(contents[:200]), contents[200:]...) })},
	}
	inEachEngineAndScheme(t, func(t *testing.T, engine, scheme string) {
		for _, harm := range harms {
			if scheme == rawdb.HashScheme && harm.name != "bad block" && harm.name != "lost table" {
				continue
			}
			t.Run(harm.name, func(t *testing.T) {
				p := grown(t, engine, scheme)
				original := p.original()
				harm.harm(harm.file(p))
				result := p.mends()
				equal(t, "a damaged file being found", result.Faults.Files > 0, true)
				p.isAsBefore(result, original, largeChain())
			})
		}
	})
}

func TestMendCutsADamagedLog(t *testing.T) {
	inEachEngineAndScheme(t, func(t *testing.T, engine, scheme string) {
		p := grown(t, engine, scheme)
		const at = 2000
		// The Go engine takes a log that ends there for one that a crash has torn.
		torn := patient{engine: engine, geth: p.copy(t)}
		rewrite(torn.log(), func(contents []byte) []byte { return contents[:at] })
		rewrite(p.log(), func(contents []byte) []byte {
			return slices.Replace(contents, at, at+64, bytes.Repeat([]byte{7}, 64)...)
		})
		result := p.mends("--discard", "logs")
		equal(t, "the log being cut", result.LogCut, true)
		equal(t, "the keys that differ", len(differences(p.contents(), torn.contents())), 0)
		p.goesOn(largeChain())
		p.finds(faultCounts{})
	})
}

func TestMendNamesWhatItCannotRebuildAndResetsIndexes(t *testing.T) {
	inEachEngine(t, func(t *testing.T, engine string) {
		p := imported(t, engine, rawdb.PathScheme)
		p.indexTransactions()
		p.settle()
		original := p.contents()
		spoil := func(part []byte) {
			for _, table := range p.files(tableFiles) {
				rewrite(table, func(contents []byte) []byte { return bytes.Replace(contents, part, make([]byte, len(part)), 1) })
			}
		}
		var lookups []string
		for key := range original {
			if key[0] == 'l' && len(key) == 33 {
				lookups = append(lookups, key)
			}
		}
		slices.Sort(lookups)
		lookup := lookups[len(lookups)/2]
		spoil([]byte(lookup[8:]))
		result := p.mends()
		equal(t, "resetting the index", slices.Contains(result.Reset, "transactions"), true)
		p.indexTransactions()
		equal(t, "the lookup", p.contents()[lookup], original[lookup])

		p.settle()
		_, signature, _ := testChain().blocks[70].Transactions()[0].RawSignatureValues()
		spoil(signature.Bytes()[4:28])
		// The second run finds sound files, and must still tell of the loss.
		for range 2 {
			result = p.repair("--yes").exits(3).outcome()
			equal(t, "blocks being left", result.Left.Blocks > 0, true)
		}
		p.mends("--from", gethAt(t, rawdb.HashScheme, patientHeight).dir)
		p.works(testChain())
	})
}

func TestMendWritesNothingUnaskedAndCanBeUndone(t *testing.T) {
	inEachEngine(t, func(t *testing.T, engine string) {
		p := grown(t, engine, rawdb.PathScheme)
		sound := fileHashes(p.dir)
		_, lastLine := p.repairText(0, "--yes")
		contains(t, lastLine, "Nothing needs a repair")
		contains(t, p.repair("--undo", "--yes").exits(1).stderr.String(), "no repair")
		p.hasFiles(sound)

		rewrite(p.stateTable(), zeroSector)
		damaged := fileHashes(p.dir)
		text, lastLine := p.repairText(3)
		contains(t, text, "The repair will:", "replace 1 damaged file", "trie nodes")
		contains(t, lastLine, "--yes")
		p.hasFiles(damaged)

		p.mends()
		p.repair("--undo").exits(3)
		p.finds(faultCounts{})
		p.repair("--undo", "--yes").exits(0)
		p.hasFiles(damaged)

		p.mends()
		p.start()
		contains(t, p.repair("--yes").exits(1).stderr.String(), "geth is running")
		p.stop()
		contains(t, p.repair("--undo", "--yes").exits(1).stderr.String(), "has written to the database since")
	})
}

func TestMendHoldsGethsLocks(t *testing.T) {
	p, _ := beyondSelfHelp(t, rawdb.PathScheme)
	// It waits for this peer, which never answers.
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	peer := enode.NewV4(&must(crypto.GenerateKey()).PublicKey, net.IPv4(127, 0, 0, 1), silent.Addr().(*net.TCPAddr).Port, 0)
	run := p.repair("--yes", "--peer", peer.URLv4())
	defer must(silent.Accept()).Close()

	contains(t, p.run("db", "stats").exits(1).stderr.String(), "datadir already used")
	_, err := fixture.Open(p.engine, p.dir, smallCacheMiB)
	equal(t, "the engine being kept out", err != nil, true)
	equal(t, "the exit code", run.interrupt(), 1)
	contains(t, run.stderr.String(), "nothing is lost")
}

func TestMendKeepsOwnerAndMode(t *testing.T) {
	p, user := grown(t, fixture.PebbleV1, rawdb.PathScheme), os.Geteuid()
	rewrite(p.stateTable(), zeroSector)
	if user == 0 {
		user = 65534
	}
	modes := map[bool]fs.FileMode{false: 0o640, true: 0o750}
	eachFile := func(visit func(path string, info fs.FileInfo)) {
		check(filepath.Walk(fixture.Chaindata(p.dir), func(path string, info fs.FileInfo, err error) error {
			visit(path, info)
			return err
		}))
	}
	eachFile(func(path string, info fs.FileInfo) {
		check(os.Chown(path, user, -1))
		check(os.Chmod(path, modes[info.IsDir()]))
	})
	p.mends()
	eachFile(func(path string, info fs.FileInfo) {
		equal(t, path+": the owner", int(info.Sys().(*syscall.Stat_t).Uid), user)
		equal(t, path+": the mode", info.Mode().Perm(), modes[info.IsDir()])
	})
}

func TestMendLosesNothingWhenAWriteFails(t *testing.T) {
	p := grown(t, fixture.PebbleV2, rawdb.PathScheme)
	original := p.original()
	rewrite(p.stateTable(), zeroSector)
	damaged := fileHashes(p.dir)
	// The new table is larger than this allows.
	limited := `trap '' XFSZ; ulimit -f 500; exec "$@"`
	run := spawn(t, "sh", "-c", limited, "sh", env("REKNIT_BIN"), "--datadir", t.TempDir(), "repair", p.dir, "--yes")
	contains(t, run.exits(1).stderr.String(), "File too large", "Nothing is lost")
	p.hasFiles(damaged)
	p.isAsBefore(p.mends(), original, largeChain())
}

// The first block of level 0 holds the newest root node, and the bottom level an older one.
func TestMendIsNotMisledByAnOlderRootNode(t *testing.T) {
	for _, hasFlatRoot := range []bool{true, false} {
		p := imported(t, fixture.PebbleV2, rawdb.PathScheme)
		p.settle()
		p.run("import", "--nocompaction", "--cache.gc", "0", testChain().export(t, 0, patientHeight+10)).exits(0)
		// Opening it turns the log into a table.
		p.edit(func(db ethdb.Database) {
			if !hasFlatRoot {
				rawdb.DeleteSnapshotRoot(db)
			}
		})
		root, original := p.finds(faultCounts{}).Root, p.contents()
		rewrite(last(p.files(tableFiles)), func(contents []byte) []byte {
			clear(contents[:64])
			return contents
		})
		result := p.mends()
		equal(t, "the root node being mended", result.Written.Nodes > 0, true)
		equal(t, "the root", p.finds(faultCounts{}).Root, root)
		equal(t, "the keys that differ", len(differences(p.contents(), original)), 0)
	}
}
