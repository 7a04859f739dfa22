package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/p2p/enode"
	"github.com/ethereum/go-ethereum/rpc"
)

func inBothSchemes(t *testing.T, test func(t *testing.T, scheme string)) {
	for _, scheme := range []string{rawdb.PathScheme, rawdb.HashScheme} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			test(t, scheme)
		})
	}
}

func writeFile(t *testing.T, name string, contents []byte) string {
	path := filepath.Join(t.TempDir(), name)
	check(os.WriteFile(path, contents, 0o600))
	return path
}

// geth is a data directory, and the real geth binary on it.
type geth struct {
	t   *testing.T
	dir string
	setup
	// settings are further lines of its config file.
	settings string
	// Set by `join`.
	discovers bool
	// Set while it runs as a node.
	node   *process
	rpcURL string
	enode  *enode.Node
}

// setup is how an operator runs a geth. A copy of it runs alike.
type setup struct {
	scheme string
	// isOld is for geth v1.13, and the other two for forks.
	isOld, isBSC, isOP bool
	// An archive keeps every state, and in the path scheme its trie nodes too.
	isArchive bool
	// hasColdDisk puts `ancient` in the folder `cold` of its data directory.
	hasColdDisk bool
	indexesLogs bool
	// rollsBack says that its state history reaches back to the genesis.
	rollsBack bool
}

func emptyGeth(t *testing.T, setup setup) *geth {
	return &geth{t: t, dir: t.TempDir(), setup: setup}
}

func newGeth(t *testing.T, scheme string, genesis *core.Genesis) *geth {
	return initGeth(t, scheme, writeFile(t, "genesis.json", must(json.Marshal(genesis))))
}

func initGeth(t *testing.T, scheme, genesisFile string, flags ...string) *geth {
	g := emptyGeth(t, setup{scheme: scheme})
	g.run(append(flags, "init", genesisFile)...).exits(0)
	return g
}

// copy gives a geth with the same database. It must be stopped.
func (g *geth) copy(t *testing.T) *geth {
	twin := emptyGeth(t, g.setup)
	check(os.CopyFS(twin.dir, os.DirFS(g.dir)))
	return twin
}

// templates are databases that several tests start from, by name.
var templates struct {
	dir   string
	built sync.Map
}

func TestMain(m *testing.M) {
	templates.dir = must(os.MkdirTemp("", "reknit-interop"))
	defer os.RemoveAll(templates.dir)
	m.Run()
}

// fromTemplate gives a copy of the stopped geth that `build` makes, and builds it only once.
func fromTemplate(t *testing.T, scheme, name string, build func() *geth) *geth {
	template := &geth{dir: filepath.Join(templates.dir, scheme, name)}
	built, _ := templates.built.LoadOrStore(template.dir, sync.OnceValue(func() setup {
		g := build()
		check(os.CopyFS(template.dir, os.DirFS(g.dir)))
		return g.setup
	}))
	template.setup = built.(func() setup)()
	return template.copy(t)
}

func (g *geth) run(args ...string) *process {
	common := []string{"--datadir", g.dir, "--state.scheme", g.scheme, "--cache", "128"}
	if g.hasColdDisk {
		common = append(common, "--datadir.ancient", g.ancient(""))
	}
	if g.isArchive && !slices.Contains(args, "init") {
		common = append(common, "--gcmode", "archive", "--history.state", "0", "--history.trienode", "0")
	}
	if g.isOld {
		args = slices.DeleteFunc(args, func(arg string) bool { return arg == "--history.logs.disable" || arg == "--nocompaction" })
		return spawn(g.t, env("OLD_GETH_BIN"), append(common, args...)...)
	}
	if g.isBSC {
		return spawn(g.t, env("BSC_BIN"), append(common, args...)...)
	}
	if g.isOP {
		return spawn(g.t, env("OP_GETH_BIN"), append(common, args...)...)
	}
	return spawn(g.t, env("GETH_BIN"), append(common, args...)...)
}

// runNode runs it as a node that listens on loopback alone and dials nobody.
func (g *geth) runNode(args ...string) *process {
	// --port would bind every interface.
	config := writeFile(g.t, "geth.toml", []byte("[Node.P2P]\nListenAddr = \"127.0.0.1:0\"\nNoDial = "+fmt.Sprint(g.discovers)+"\n"+g.settings))
	if !g.discovers {
		args = append([]string{"--nodiscover"}, args...)
	}
	// BSC has no engine API.
	if !g.isBSC {
		args = append([]string{"--authrpc.port", "0"}, args...)
	}
	if !g.indexesLogs {
		args = append([]string{"--history.logs.disable"}, args...)
	}
	return g.run(append([]string{
		"--config", config, "--networkid", "1337", "--syncmode", "full",
		"--nat", "none", "--netrestrict", "127.0.0.0/8",
		"--ipcdisable",
		"--http", "--http.port", "0", "--http.api", "eth,debug,admin",
	}, args...)...)
}

// indexTransactions runs the node until that is done, and unlike a signal always ends it cleanly.
func (g *geth) indexTransactions() {
	g.runNode("--exec", "while (eth.syncing) admin.sleep(0.01)", "console").exits(0)
}

// start runs the node until it serves.
func (g *geth) start(flags ...string) *geth {
	g.t.Helper()
	g.node = g.runNode(flags...)
	g.rpcURL = "http://" + g.node.logged(`HTTP server started +endpoint=(\S+) +auth=false`)[1]
	g.enode = enode.MustParse(g.node.logged(`self="?(enode://[^\s"]+)`)[1])
	return g
}

// stop does not check the exit code: geth serves a moment before it handles signals.
func (g *geth) stop() {
	g.t.Helper()
	g.node.interrupt()
}

func (g *geth) peerAddress() string {
	return fmt.Sprintf("127.0.0.1:%d", g.enode.TCP())
}

func (g *geth) call(result any, method string, args ...any) error {
	client := must(rpc.Dial(g.rpcURL))
	defer client.Close()
	// A damaged geth can loop for ever while it holds the lock on its chain.
	ctx, cancel := context.WithTimeout(g.t.Context(), patience)
	defer cancel()
	return client.CallContext(ctx, result, method, args...)
}

// height is 0 if it does not answer.
func (g *geth) height() int {
	var number hexutil.Uint64
	g.call(&number, "eth_blockNumber")
	return int(number)
}

func (g *geth) headRoot() string {
	var head struct{ StateRoot common.Hash }
	check(g.call(&head, "eth_getBlockByNumber", "latest", false))
	return head.StateRoot.Hex()
}

// importLive has the running node import blocks.
func (g *geth) importLive(file string) {
	check(g.call(nil, "admin_importChain", file))
}

// traversalPasses runs geth's own check of its head state. That exits with 0 when it finds no
// state at all, so its verdict is read from the log.
func (g *geth) traversalPasses() bool {
	traversal := g.run("snapshot", "traverse-rawstate")
	return traversal.exitCode() == 0 && strings.Contains(traversal.stderr.String(), "State is complete")
}
