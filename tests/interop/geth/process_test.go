package interop

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. It is generous, because the machine may be loaded.
const patience = 4 * time.Minute

// must unwraps a result that only a broken test set-up can fail to give.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func env(name string) string {
	value := os.Getenv(name)
	if value == "" {
		panic(name + " is not set: use tests/interop/run")
	}
	return value
}

func sharedState(name string) string {
	return filepath.Join(env("REKNIT_DATA"), "states", name)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, not %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// output collects what a process prints while a test reads it.
type output struct {
	lock sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.lock.Lock()
	defer o.lock.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.lock.Lock()
	defer o.lock.Unlock()
	return o.text.String()
}

// process is a child that ends with its test at the latest.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

func spawn(t *testing.T, binary string, args ...string) *process {
	p := &process{t: t, cmd: exec.Command(binary, args...), ended: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	check(p.cmd.Start())
	go func() {
		p.cmd.Wait()
		close(p.ended)
	}()
	t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	p.cmd.Process.Kill()
	<-p.ended
}

// until waits for a condition that the process is to bring about.
func (p *process) until(what string, condition func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) || p.hasEnded() && !condition() {
			p.t.Fatalf("%v never got to: %s\n%s", p.cmd.Args, what, &p.stderr)
		}
	}
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// logged waits for a line of the log, and gives the pattern's groups.
func (p *process) logged(pattern string) (groups []string) {
	p.t.Helper()
	wanted := regexp.MustCompile(pattern)
	p.until(pattern, func() bool {
		groups = wanted.FindStringSubmatch(p.stderr.String())
		return groups != nil
	})
	return groups
}

func (p *process) exitCode() int {
	p.t.Helper()
	p.until("its end", p.hasEnded)
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) exits(code int) *process {
	p.t.Helper()
	if got := p.exitCode(); got != code {
		p.t.Fatalf("%v exited with %d, not %d\n%s%s", p.cmd.Args, got, code, &p.stderr, &p.stdout)
	}
	return p
}

// pausedFor keeps it from seeing `change` half done.
func (p *process) pausedFor(change func()) {
	check(p.cmd.Process.Signal(syscall.SIGSTOP))
	change()
	check(p.cmd.Process.Signal(syscall.SIGCONT))
}

// interrupt asks it to end, and gives its exit code.
func (p *process) interrupt() int {
	p.t.Helper()
	check(p.cmd.Process.Signal(syscall.SIGTERM))
	return p.exitCode()
}

func (p *process) stop() {
	p.t.Helper()
	p.interrupt()
	p.exits(0)
}

// report holds the JSON fields of every reknit command that the tests read.
type report struct {
	Root, Scheme, Outcome           string
	Complete, Resumed               bool
	Accounts, Slots, Codes, Missing int
	NodesRead                       int `json:"nodes_read"`
	NodesHealed                     int `json:"nodes_healed"`
	CodesHealed                     int `json:"codes_healed"`
	Seconds                         float64
	Faults                          []struct{ Hash, Owner, Path string }
	Listening                       []string
}

func (p *process) report() (r report) {
	p.t.Helper()
	p.until("a result", func() bool { return strings.HasSuffix(p.stdout.String(), "\n") })
	check(json.Unmarshal([]byte(p.stdout.String()), &r))
	return r
}

// reknit is a data directory, and the binary under test on it.
type reknit struct {
	t   *testing.T
	dir string
}

func newReknit(t *testing.T) reknit {
	return reknit{t, t.TempDir()}
}

func (r reknit) run(args ...string) *process {
	return spawn(r.t, env("REKNIT_BIN"), append([]string{"--datadir", r.dir, "--json"}, args...)...)
}

func (r reknit) succeeds(args ...string) report {
	r.t.Helper()
	return r.run(args...).exits(0).report()
}

// start runs it as a node on loopback.
func (r reknit) start(flags ...string) *process {
	return r.run(append([]string{"run", "--listen", "/ip4/127.0.0.1/tcp/0", "--http", "127.0.0.1:0"}, flags...)...)
}

// serve starts a node, and gives its peer address.
func (r reknit) serve() string {
	return r.start().report().Listening[0]
}
