package interop

import (
	"encoding/binary"
	"encoding/hex"
	"maps"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/ethdb/pebble"
	"github.com/ethereum/go-ethereum/rlp"
)

// neverPruned is the count of references that a repair gives a node.
const neverPruned = 1 << 30

// fukuii is a data directory in Fukuii's layout, which rocksdbjni writes and reads. It borrows
// geth's helpers for running reknit.
type fukuii struct {
	*geth
	mode string
}

// pickled is boopickle's form of an array of bytes.
func pickled(bytes []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(bytes))), bytes...)
}

// javaBytes is BigInteger.toByteArray.
func javaBytes(number *big.Int) []byte {
	return number.FillBytes(make([]byte, number.BitLen()/8+1))
}

func (f fukuii) wrap(node []byte, references uint32) string {
	switch f.mode {
	case "basic":
		node = must(rlp.EncodeToBytes([]any{node, references, uint(patientHeight)}))
	case "inmemory":
		count := []byte{byte(references)}
		if references == neverPruned {
			count = binary.LittleEndian.AppendUint32([]byte{0xe0}, references)
		}
		node = slices.Concat([]byte{0}, pickled(node), count, pickled(javaBytes(big.NewInt(patientHeight))))
	}
	return string(node)
}

func (f fukuii) database() string { return filepath.Join(f.dir, "rocksdb") }

// dump leaves out the list of families.
func (f fukuii) dump() entries {
	return must(fukuiiLibrary.dump(f.database())).under("\x01")
}

type headState struct {
	// nodes are in the order of a walk, so the root comes first.
	nodes []node
	blobs map[common.Hash][]byte
	codes map[common.Hash][]byte
}

var fukuiiState struct {
	sync.Once
	headState
}

// stateOfPatient is the test chain's state at patientHeight, as geth computed it.
func stateOfPatient(t *testing.T) headState {
	fukuiiState.Do(func() {
		dir := gethAt(t, rawdb.HashScheme, patientHeight).dir
		db := must(pebble.New(filepath.Join(dir, "geth", "chaindata"), 16, 16, "", false))
		defer db.Close()
		state := headState{blobs: map[common.Hash][]byte{}, codes: map[common.Hash][]byte{}}
		read := nodeReader(func(_ common.Hash, _ []byte, hash common.Hash) []byte {
			state.blobs[hash] = rawdb.ReadLegacyTrieNode(db, hash)
			return state.blobs[hash]
		})
		nodes, codes := read.walk(common.HexToHash(testChain().root(patientHeight)))
		for hash := range codes {
			state.codes[hash] = rawdb.ReadCode(db, hash)
		}
		state.nodes = nodes
		fukuiiState.headState = state
	})
	return fukuiiState.headState
}

// entries are those of a node whose best block has this header and state.
func (f fukuii) entries(h *types.Header, state headState) entries {
	header := []byte{0}
	for _, field := range [][]byte{
		h.ParentHash[:], h.UncleHash[:], h.Coinbase[:], h.Root[:], h.TxHash[:], h.ReceiptHash[:], h.Bloom[:],
		javaBytes(h.Difficulty), javaBytes(h.Number),
	} {
		header = append(header, pickled(field)...)
	}
	all := entries{
		cell("h", h.Hash().Bytes()):          string(header),
		cell("s", []byte("BestBlockNumber")): h.Number.String(),
		cell("s", []byte("BestBlockHash")):   hex.EncodeToString(h.Hash().Bytes()),
		cell("n", []byte("sck\x01")):         "\x01",
		cell("g", []byte("frontier")):        "\x02",
		cell("q", []byte("queue")):           "\x03",
	}
	for hash, blob := range state.blobs {
		all[cell("n", hash[:])] = f.wrap(blob, 1)
	}
	for hash, code := range state.codes {
		all[cell("c", hash[:])] = string(code)
	}
	return all
}

// damagedFukuii has lost all below one child of the root and a code, and has other nodes lost or
// altered. It also gives the entries that a repair should leave.
func damagedFukuii(t *testing.T, mode string) (fukuii, entries) {
	f, state := fukuii{&geth{t: t, dir: t.TempDir()}, mode}, stateOfPatient(t)
	sound := f.entries(testChain().blocks[patientHeight-1].Header(), state)
	damaged, mended := maps.Clone(sound), maps.Clone(sound)
	for index, n := range state.nodes {
		key, blob := cell("n", n.hash[:]), state.blobs[n.hash]
		switch {
		case n.owner == common.Hash{} && strings.HasPrefix(n.path, "\x05"), index%97 == 50:
			damaged[key] = ""
		case index%397 == 200:
			damaged[key] = f.wrap(append(slices.Clone(blob), 0), 1)
		default:
			continue
		}
		mended[key] = f.wrap(blob, neverPruned)
	}
	damaged[cell("c", slices.MinFunc(slices.Collect(maps.Keys(state.codes)), common.Hash.Cmp).Bytes())] = ""
	fukuiiLibrary.create(f.database(), damaged, func(string) bool { return true })
	return f, mended
}

func (f fukuii) holds(want entries) {
	f.t.Helper()
	if keys := differences(f.dump(), want); len(keys) > 0 {
		f.t.Fatalf("%d entries differ, from %x on", len(keys), keys[0])
	}
}

func TestRocksFukuiiIsMendedFromGeth(t *testing.T) {
	peer := gethAt(t, rawdb.PathScheme, patientHeight).start().enode.URLv4()
	for _, mode := range []string{"archive", "basic", "inmemory"} {
		t.Run(mode, func(t *testing.T) {
			f, mended := damagedFukuii(t, mode)
			before := fileHashes(f.dir)
			found := f.check(3).verdict()
			equal(t, "what was checked", [3]string{found.Engine, found.Scheme, found.Root},
				[3]string{"rocksdb", "hash", testChain().root(patientHeight)})
			_, advice := f.repairText(3, "--yes")
			contains(t, advice, "keep Fukuii stopped", "--peer")
			f.repair("--peer", peer).exits(3)
			f.hasFiles(before)

			equal(t, "the faults found", f.mends("--peer", peer).Faults, found.Faults)
			f.repair("--undo", "--yes").exits(0)
			f.hasFiles(before)

			text, advice := f.repairText(0, "--yes", "--peer", peer)
			contains(t, advice, "Start Fukuii")
			equal(t, "naming geth", strings.Contains(strings.ReplaceAll(text, f.dir, ""), "geth"), false)
			f.finds(faultCounts{})
			f.holds(mended)
			contains(t, f.repair("--undo", "--yes").exits(1).stderr.String(), "Fukuii has written")
		})
	}
}

func TestRocksFukuiiThatRunsIsRefused(t *testing.T) {
	f := fukuii{&geth{t: t, dir: t.TempDir()}, "basic"}
	check(os.Mkdir(f.database(), 0o755))
	spawn(t, env("ROCKS_BIN"), fukuiiLibrary.version, "hold", fukuiiLibrary.profile, f.database()).logged("holding")
	for _, command := range []string{"check", "repair"} {
		contains(t, newReknit(t).run(command, f.dir).exits(1).stderr.String(), "Fukuii is running")
	}
}

// Wherever a repair is killed, RocksDB finds the old database or the new one.
func TestRocksFukuiiRepairSurvivesKills(t *testing.T) {
	original, mended := damagedFukuii(t, "basic")
	backup := gethAt(t, rawdb.HashScheme, patientHeight).dir
	copyOf := func(f fukuii) fukuii { return fukuii{f.copy(t), f.mode} }
	damaged := copyOf(original).dump()
	for seed, step := range []string{"scratch/new/*.sst", "scratch/new/CURRENT", "scratch/*.json", "1", "1/old/*.log"} {
		f := copyOf(original)
		before, run := fileHashes(f.dir), f.repair("--yes", "--from", backup)
		for len(must(filepath.Glob(filepath.Join(f.dir, "rocksdb", "reknit-repair", step)))) == 0 && !run.hasEnded() {
			time.Sleep(20 * time.Microsecond)
		}
		time.Sleep(time.Duration(rand.New(rand.NewPCG(uint64(seed), 0)).IntN(500)) * time.Microsecond)
		run.kill()

		if found := copyOf(f).dump(); !maps.Equal(found, damaged) && !maps.Equal(found, mended) {
			t.Fatalf("a kill at %s left neither database", step)
		}
		equal(t, "complete", f.repair("--yes", "--from", backup).exits(0).outcome().Complete, true)
		f.repair("--undo", "--yes").exits(0)
		f.hasFiles(before)
	}
}
