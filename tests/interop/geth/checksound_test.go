package interop

import (
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/beacon/engine"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/ethdb"
	gethnode "github.com/ethereum/go-ethereum/node"
	"github.com/ethereum/go-ethereum/rpc"

	"reknit/interop/geth/fixture"
)

func TestCheckCallsAnImportedChainSound(t *testing.T) {
	inEachEngineAndScheme(t, func(t *testing.T, engine, scheme string) {
		p := imported(t, engine, scheme)
		result := p.finds(faultCounts{})
		equal(t, "the engine", result.Engine, strings.Split(engine, "-")[0])
		equal(t, "the scheme", result.Scheme, scheme)
		equal(t, "the flat state", result.FlatState, "checked")
		equal(t, "what is not checked", strings.Join(result.NotChecked, " "), "old_states")
		p.harm(func(v *vandal) {
			equal(t, "the root", result.Root, v.nodes[0].hash.Hex())
			if scheme == rawdb.PathScheme {
				equal(t, "the nodes read", result.NodesRead, len(v.nodes))
			}
		})
	})
}

func TestCheckCallsACompactedDatabaseSound(t *testing.T) {
	inEachEngine(t, func(t *testing.T, engine string) {
		p := imported(t, engine, rawdb.PathScheme)
		p.run("db", "compact").exits(0)
		p.finds(faultCounts{})
	})
}

func TestCheckCallsAKilledGethSound(t *testing.T) {
	inEachEngineAndScheme(t, func(t *testing.T, engine, scheme string) {
		p := imported(t, engine, scheme)
		p.start("--cache.gc", "0").importLive(testChain().export(t, patientHeight, aheadHeight))
		p.refuses("geth is running")
		p.node.kill()
		result := p.finds(faultCounts{})

		// geth has no journal to go on from, so it starts at the state that was checked.
		equal(t, "the root that geth starts from", p.start().headRoot(), result.Root)
		p.stop()
		p.finds(faultCounts{})
	})
}

// snapSync starts a new geth, and plays its consensus client until `hasEnded`.
func snapSync(t *testing.T, scheme string, peer *geth, hasEnded func(g *geth) bool, flags ...string) *geth {
	secret := word(1)
	secretFile := writeFile(t, "jwt", []byte(secret.Hex()))
	g := newGeth(t, scheme, testChain().genesis)
	g.start(append(flags, "--syncmode", "snap", "--authrpc.jwtsecret", secretFile)...)
	check(g.call(nil, "admin_addPeer", peer.enode.URLv4()))

	url := "http://" + g.node.logged(`HTTP server started +endpoint=(\S+) +auth=true`)[1]
	client := must(rpc.DialOptions(t.Context(), url, rpc.WithHTTPAuth(gethnode.NewJWTAuth(secret))))
	defer client.Close()
	head := testChain().blocks[patientHeight-1]
	check(client.Call(nil, "engine_newPayloadV2", engine.BlockToExecutableData(head, nil, nil, nil).ExecutionPayload))
	check(client.Call(nil, "engine_forkchoiceUpdatedV2", engine.ForkchoiceStateV1{HeadBlockHash: head.Hash()}, nil))
	g.node.until("the end of the sync", func() bool { return hasEnded(g) })
	g.stop()
	return g
}

func TestCheckCallsASnapSyncedGethSound(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		peer := imported(t, fixture.PebbleV2, rawdb.PathScheme).start()
		g := snapSync(t, scheme, peer, func(g *geth) bool {
			log := g.node.stderr.String()
			_, afterPivot, _ := strings.Cut(log, "Committed new head block")
			return strings.Contains(afterPivot, "Generated") && g.headRoot() == testChain().root(patientHeight)
		})
		result := g.finds(faultCounts{})
		equal(t, "the flat state", result.FlatState, "checked")
		equal(t, "being past the genesis", result.Root != testChain().genesis.ToBlock().Root().Hex(), true)
	})
}

func TestCheckKnowsAFirstSync(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		// This peer has the blocks, and serves no state.
		peer := imported(t, fixture.PebbleV2, rawdb.HashScheme).start("--snapshot=false")
		hasBegun := func(g *geth) bool { return strings.Contains(g.node.stderr.String(), "Imported new block receipts") }
		snapSync(t, scheme, peer, hasBegun, "--vmodule", "core=4").refuses("first sync")
	})
}

func TestCheckReadsAFrozenHead(t *testing.T) {
	p := imported(t, fixture.PebbleV2, rawdb.HashScheme)
	p.edit(func(db ethdb.Database) {
		rawdb.WriteFinalizedBlockHash(db, rawdb.ReadHeadBlockHash(db))
		check(db.(interface{ Freeze() error }).Freeze())
		equal(t, "the head's headers in the database", len(rawdb.ReadAllHashes(db, patientHeight)), 0)
	})
	equal(t, "the root", p.finds(faultCounts{}).Root, testChain().root(patientHeight))
}

func TestCheckCallsAnEmptyStateSound(t *testing.T) {
	result := newGeth(t, rawdb.PathScheme, genesisOf(types.GenesisAlloc{})).finds(faultCounts{})
	equal(t, "the root", result.Root, types.EmptyRootHash.Hex())
}

func TestCheckAdmitsAFlatStateThatIsNotAllThere(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		p, marker := imported(t, fixture.PebbleV2, scheme), common.Hash{0x80}
		p.edit(func(db ethdb.Database) {
			rawdb.WriteSnapshotGenerator(db, fixture.Generator(false, marker[:]))
			deleteFlatFrom(db, marker)
		})
		result := p.finds(faultCounts{})
		equal(t, "the flat state", result.FlatState, "unfinished")
		equal(t, "having checked it", result.checkedFlat(), false)

		p.edit(func(db ethdb.Database) { rawdb.WriteAccountSnapshot(db, common.Hash{0x7f}, []byte{0xc0}) })
		p.finds(faultCounts{Flat: 1})

		p.edit(func(db ethdb.Database) { rawdb.WriteSnapshotRoot(db, word(1)) })
		equal(t, "the flat state", p.finds(faultCounts{}).FlatState, "other_root")

		p.edit(func(db ethdb.Database) {
			rawdb.DeleteSnapshotRoot(db)
			deleteFlatFrom(db, common.Hash{})
		})
		equal(t, "the flat state", p.finds(faultCounts{}).FlatState, "absent")
		text, _ := p.checkText(0)
		contains(t, text, "Not checked: the flat state")
	})
}

func deleteFlatFrom(db ethdb.Database, account common.Hash) {
	for prefix, length := range map[string]int{"a": 33, "o": 65} {
		entries := rawdb.NewKeyLengthIterator(db.NewIterator([]byte(prefix), account[:]), length)
		for entries.Next() {
			check(db.Delete(entries.Key()))
		}
		entries.Release()
	}
}

func TestCheckNamesWhatItCannotRead(t *testing.T) {
	(&geth{t: t, dir: t.TempDir()}).refuses("there is no database in")

	p := imported(t, fixture.PebbleV2, rawdb.PathScheme)
	check(os.WriteFile(filepath.Join(fixture.Chaindata(p.dir), "marker.format-version.000099.019"), nil, 0o600))
	p.refuses("format version 19")
}

func TestCheckStartsFromAnyFolderAndNeedsNoRightToWrite(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		p := imported(t, fixture.PebbleV2, scheme)
		for _, dir := range []string{filepath.Join(p.dir, "geth"), fixture.Chaindata(p.dir)} {
			newReknit(t).run("check", dir).exits(0)
		}

		// Root may write anywhere, so it hands over to a user who can reach the binary.
		binary := filepath.Join(p.dir, "reknit")
		check(os.WriteFile(binary, must(os.ReadFile(env("REKNIT_BIN"))), 0o755))
		setModes := func(mode fs.FileMode) {
			check(filepath.WalkDir(p.dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chmod(path, mode) }))
		}
		setModes(0o555)
		defer setModes(0o755)
		check(os.Chmod(filepath.Dir(p.dir), 0o755))
		run := exec.Command(binary, "--json", "--datadir", filepath.Join(p.dir, "state"), "check", p.dir)
		if os.Geteuid() == 0 {
			const nobody = 65534
			run.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		var result verdict
		run.Stderr = os.Stderr
		check(json.Unmarshal(must(run.Output()), &result))
		equal(t, "complete", result.Complete, true)
	})
}

func TestCheckShowsItsProgressAndResumes(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		p, r := generated(t, fixture.PebbleV2, scheme, 150_000), newReknit(t)
		p.edit(func(db ethdb.Database) { rawdb.WriteAccountSnapshot(db, common.Hash{}, []byte{0xc0}) })
		config := writeFile(t, "reknit.toml", []byte("[check]\nworkers = 1\nsave_interval = \"1ms\"\n"))
		underWay := func() *process {
			run := r.run("--config", config, "check", p.dir, "--http", "0", "--rescan")
			url, hasRead := run.logged(`serving (http://\S+)`)[1], regexp.MustCompile(`check_nodes_read_total \d{6}`)
			var metrics []byte
			run.until("100,000 nodes", func() bool {
				reply := must(http.Get(url))
				defer reply.Body.Close()
				metrics = must(io.ReadAll(reply.Body))
				return hasRead.Match(metrics)
			})
			contains(t, string(metrics), "reknit_check_percent ", `reknit_check_faults{kind="flat"}`)
			return run
		}
		whole := p.finds(faultCounts{Flat: 1})

		underWay().kill()
		resumed := r.run("check", p.dir).exits(3).verdict()
		equal(t, "resuming with less to read", resumed.Resumed && resumed.NodesRead < whole.NodesRead, true)
		equal(t, "the faults", resumed.Faults, whole.Faults)
		equal(t, "the faults listed", bytes.Count(must(os.ReadFile(resumed.FaultList)), []byte("\n")), 1)

		interrupted := underWay()
		equal(t, "the exit code", interrupted.interrupt(), 1)
		contains(t, interrupted.stderr.String(), "carries on from here")
		p.edit(func(db ethdb.Database) { rawdb.DeleteAccountSnapshot(db, common.Hash{}) })
		equal(t, "resuming after a change", r.run("check", p.dir).exits(0).verdict().Resumed, false)
	})
}
