package cosmos

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	// pastHeight is where every past ends, and judgedHeight how far a mended node must get. Both
	// the blocks at 80 and at 100 read the whole state.
	pastHeight   = 74
	judgedHeight = 101
	patience     = 3 * time.Minute
)

var scratch string

func TestMain(m *testing.M) {
	scratch = must(os.MkdirTemp("", "reknit-cosmos-"))
	code := m.Run()
	os.RemoveAll(scratch)
	os.Exit(code)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func nodeCommand(ctx context.Context, arguments ...any) *exec.Cmd {
	return exec.CommandContext(ctx, os.Getenv("COSMOS_NODE_BIN"), words(arguments)...)
}

func words(arguments []any) (all []string) {
	for _, argument := range arguments {
		all = append(all, fmt.Sprint(argument))
	}
	return all
}

func tryNode(arguments ...any) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	output, err := nodeCommand(ctx, arguments...).CombinedOutput()
	return string(output), err
}

func node(t testing.TB, arguments ...any) string {
	t.Helper()
	output, err := tryNode(arguments...)
	if err != nil {
		t.Fatalf("node %v: %v\n%s", arguments, err, output[max(0, len(output)-3000):])
	}
	return output
}

// running is a node in the background, with all that it has printed.
type running struct {
	command *exec.Cmd
	mutex   sync.Mutex
	output  bytes.Buffer
}

func (r *running) Write(text []byte) (int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.output.Write(text)
}

func (r *running) printed() string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.output.String()
}

func start(t *testing.T, arguments ...any) *running {
	r := &running{command: nodeCommand(context.Background(), append([]any{"run"}, arguments...)...)}
	r.command.Stdout, r.command.Stderr = r, r
	check(r.command.Start())
	t.Cleanup(r.kill)
	return r
}

func (r *running) kill() {
	r.command.Process.Kill()
	r.command.Wait()
}

func (r *running) await(t *testing.T, text string) {
	t.Helper()
	for deadline := time.Now().Add(patience); !strings.Contains(r.printed(), text); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the node never printed %q:\n%s", text, r.printed())
		}
	}
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func appHashes(output string) map[int]string {
	hashes := map[int]string{}
	for line := range strings.Lines(output) {
		var height int
		var hash string
		if _, err := fmt.Sscanf(line, "commit %d %s", &height, &hash); err == nil {
			hashes[height] = hash
		}
	}
	return hashes
}

// past is a stopped node with a history, and the app hashes of its unharmed twin.
type past struct {
	name, engine, home string
	flags              []any
	isSynced           bool
	once               sync.Once
	twin               map[int]string
}

var pasts = []*past{
	{name: "archive", engine: "goleveldb"},
	{name: "archive", engine: "pebbledb", flags: []any{"-extensions", 30}},
	{name: "pruned", engine: "goleveldb", flags: []any{"-keep", 20}},
	{name: "pruned", engine: "pebbledb", flags: []any{"-keep", 20}},
	{name: "synced", engine: "goleveldb", isSynced: true},
	{name: "synced", engine: "pebbledb", isSynced: true},
}

func (p *past) String() string { return p.name + "-" + p.engine }

// copy gives a home of its own. Each restart in the past has moved the engines' logs into tables.
func (p *past) copy(t *testing.T) string {
	p.once.Do(func() {
		p.home = filepath.Join(scratch, p.String())
		first := p.home
		if p.isSynced {
			first += "-source"
		}
		node(t, append(append([]any{"init", "-engine", p.engine}, p.flags...), first)...)
		node(t, "run", "-until", 35, first)
		if p.isSynced {
			node(t, "sync", first, p.home)
			expectSound(t, p.home)
		}
		node(t, "run", "-until", 55, p.home)
		node(t, "run", "-compact", "-until", 68, p.home)
		node(t, "run", "-until", pastHeight, p.home)
		p.twin = appHashes(node(t, "run", "-until", judgedHeight, copyOf(t, p.home)))
	})
	if p.twin[judgedHeight] == "" {
		t.Fatal("the past could not be written")
	}
	return copyOf(t, p.home)
}

func copyOf(t *testing.T, home string) string {
	target := filepath.Join(t.TempDir(), "home")
	check(os.CopyFS(target, os.DirFS(home)))
	return target
}

// judge has the node run on, through a restart, to its twin's app hash.
func (p *past) judge(t *testing.T, home string) {
	t.Helper()
	node(t, "audit", home)
	output := node(t, "run", "-until", judgedHeight-8, home) + node(t, "run", "-until", judgedHeight, home)
	if hash := appHashes(output)[judgedHeight]; hash != p.twin[judgedHeight] {
		t.Fatalf("the app hash is %q, and the twin's %q", hash, p.twin[judgedHeight])
	}
	// Pruning may have taken nodes that no block has read since.
	node(t, "audit", home)
}

// serve runs a copy of the past under a key that is no validator's, and gives its RPC's URL.
func (p *past) serve(t *testing.T) string {
	home, address := p.copy(t), freeAddress()
	check(os.Remove(filepath.Join(home, "config/priv_validator_key.json")))
	start(t, "-rpc", address, home).await(t, "started")
	return "http://" + address
}

type result struct {
	code      int
	text      string
	Faults    map[string]int
	Left      map[string]int
	Applied   bool
	SetBackTo int `json:"set_back_to"`
}

func reknit(t *testing.T, arguments ...any) (r result) {
	command := exec.Command(os.Getenv("REKNIT_BIN"), append(words(arguments), "--json", "--datadir", t.TempDir())...)
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, _ := command.Output()
	json.Unmarshal(stdout, &r)
	r.code, r.text = command.ProcessState.ExitCode(), stderr.String()+string(stdout)
	return r
}

func expect(t *testing.T, code int, arguments ...any) result {
	t.Helper()
	r := reknit(t, arguments...)
	if r.code != code {
		t.Fatalf("reknit %v exited with %d, not %d:\n%s", arguments, r.code, code, r.text)
	}
	return r
}

func expectSound(t *testing.T, home string) {
	t.Helper()
	expect(t, 0, "check", "--versions", "all", home)
}

// digests covers the files below home whose path has part in it.
func digests(home, part string) map[string][32]byte {
	all := map[string][32]byte{}
	check(filepath.WalkDir(home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(path[len(home):], part) {
			all[path] = sha256.Sum256(must(os.ReadFile(path)))
		}
		return err
	}))
	return all
}

func expectUnchanged(t *testing.T, before map[string][32]byte, home, part string) {
	t.Helper()
	if !maps.Equal(before, digests(home, part)) {
		t.Fatalf("files with %q in their path have changed", part)
	}
}
