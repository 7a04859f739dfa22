package privval

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cometbft/cometbft/crypto/ed25519"
	comet "github.com/cometbft/cometbft/privval"
)

const (
	chainID  = "guarded-1"
	patience = time.Minute
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// A member is one data directory of a roster, with its reknit process.
type member struct {
	t                        testing.TB
	dir, key                 string
	listen, peerID, http     string
	isCoordinator, isUnknown bool // The other coordinators are not told of one that isUnknown.
	privval                  []string
	process                  *exec.Cmd
	isCut                    atomic.Bool
}

// A roster links each coordinator with every other member.
type roster struct {
	t                       testing.TB
	dir                     string
	guardians, coordinators []*member
	ever                    []*member
	made                    int
	// With relays, members can be cut off, and what they send takes the delay to arrive.
	relayed bool
	delay   time.Duration
}

func found(t testing.TB, guardians, coordinators int) *roster {
	// The path of a Unix socket must be short.
	r := &roster{t: t, dir: must(os.MkdirTemp("", "reknit-privval-"))}
	// This runs last, since a node cannot stop while it waits for its signer.
	t.Cleanup(func() {
		for _, m := range r.ever {
			m.kill()
		}
		if t.Failed() {
			t.Logf("the logs are in %s", r.dir)
		} else {
			os.RemoveAll(r.dir)
		}
	})
	file := filepath.Join(r.dir, "roster.json")
	create := []string{"create", "--out", file, "--probe-interval", "1s"}
	for range guardians {
		m := r.newMember(false)
		r.guardians, create = append(r.guardians, m), append(create, "--guardian", m.key)
	}
	for role := "--coordinator"; len(r.coordinators) < coordinators; role = "--standby" {
		m := r.newMember(true)
		r.coordinators, create = append(r.coordinators, m), append(create, role, m.key)
	}
	r.coordinators[0].ok(create...)
	for _, m := range r.guardians {
		m.ok("sign", file)
	}
	for _, m := range r.members() {
		m.ok("join", file)
	}
	return r
}

func (r *roster) members() []*member { return slices.Concat(r.guardians, r.coordinators) }

func (r *roster) newMember(isCoordinator bool) *member {
	r.made++
	m := &member{t: r.t, dir: filepath.Join(r.dir, fmt.Sprint(r.made)), isCoordinator: isCoordinator}
	m.listen = freeAddress()
	m.key = strings.TrimSpace(m.ok("key"))
	r.ever = append(r.ever, m)
	return m
}

func (r *roster) startAll() {
	for _, m := range r.members() {
		r.start(m)
	}
}

func (r *roster) start(m *member) {
	arguments := []string{"--datadir", m.dir, "--json", "run", "--http", "127.0.0.1:0", "--listen", multiaddr(m.listen)}
	for _, other := range r.members() {
		isLinked := m.isCoordinator || other.isCoordinator
		if m.isCoordinator && other.isCoordinator && (m.isUnknown || other.isUnknown) {
			isLinked = false
		}
		if isLinked && other != m && other.peerID != "" {
			arguments = append(arguments, "--guardian-peer", multiaddr(r.route(m, other))+"/p2p/"+other.peerID)
		}
	}
	for _, address := range m.privval {
		arguments = append(arguments, "--privval", address)
	}
	log := must(os.OpenFile(m.dir+".log", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
	defer log.Close()
	m.process = exec.Command(os.Getenv("REKNIT_BIN"), arguments...)
	m.process.Stderr = log
	output := must(m.process.StdoutPipe())
	check(m.process.Start())
	var line struct {
		Listening []string
		HTTP      string
	}
	if err := json.NewDecoder(output).Decode(&line); err != nil {
		r.t.Fatalf("%s does not start: %s", m.dir, must(os.ReadFile(m.dir+".log")))
	}
	_, m.peerID, _ = strings.Cut(line.Listening[0], "/p2p/")
	m.http = line.HTTP
}

func multiaddr(address string) string {
	return "/ip4/" + strings.Replace(address, ":", "/tcp/", 1)
}

// keygen starts the roster, and has it make the validator's key.
func (r *roster) keygen(flags ...string) ed25519.PubKey {
	r.startAll()
	var made struct{ Base64 string }
	output := r.coordinators[0].ok(append([]string{"keygen", "--json", "--validator", chainID}, flags...)...)
	check(json.Unmarshal([]byte(output), &made))
	r.awaitReady()
	return must(base64.StdEncoding.DecodeString(made.Base64))
}

// awaitReady waits until every guardian could sign for every coordinator.
func (r *roster) awaitReady() {
	r.t.Helper()
	for _, m := range r.coordinators {
		await(r.t, "the guardians of "+m.dir, func() bool {
			return m.metric("validator_guardians_ready") == float64(len(r.guardians))
		})
	}
}

// vote passes a proposal with the signatures of the voters, of whom the first submits it.
func (r *roster) vote(voters []*member, newcomer *member, change ...string) {
	r.made++
	file := filepath.Join(r.dir, fmt.Sprintf("proposal-%d.json", r.made))
	voters[0].ok(append([]string{"propose", "--out", file}, change...)...)
	newcomer.ok("join", file)
	r.start(newcomer)
	for _, m := range voters {
		m.ok("sign", file)
	}
	voters[0].ok("submit", file)
}

func (r *roster) replaceGuardian(index int) {
	old, newcomer := r.guardians[index], r.newMember(false)
	generation := r.coordinators[0].metric("guardian_key_generation")
	r.guardians = slices.Delete(r.guardians, index, index+1)
	r.vote(r.guardians, newcomer, "--remove", old.key, "--add", newcomer.key)
	r.guardians = append(r.guardians, newcomer)
	await(r.t, "new shares", func() bool { return r.coordinators[0].metric("guardian_key_generation") > generation })
	r.awaitReady()
	old.kill()
}

// replaceCoordinator promotes the standby, and adds another.
func (r *roster) replaceCoordinator() {
	old, heir, newcomer := r.coordinators[0], r.coordinators[1], r.newMember(true)
	old.kill()
	newcomer.privval = old.privval
	r.coordinators = []*member{heir, newcomer}
	r.vote(r.guardians, newcomer, "--coordinator", heir.key, "--standby", newcomer.key)
}

// run runs a `reknit guardian` command, and returns its exit code with all that it printed.
func (m *member) run(arguments ...string) (code int, stdout, stderr string) {
	command := exec.Command(os.Getenv("REKNIT_BIN"), append([]string{"--datadir", m.dir, "guardian"}, arguments...)...)
	var errors bytes.Buffer
	command.Stderr = &errors
	output, _ := command.Output()
	return command.ProcessState.ExitCode(), string(output), errors.String()
}

func (m *member) ok(arguments ...string) string {
	m.t.Helper()
	code, stdout, stderr := m.run(arguments...)
	if code != 0 {
		m.t.Fatalf("%v on %s exits with %d:\n%s%s", arguments, m.dir, code, stdout, stderr)
	}
	return stdout
}

func (m *member) expect(code int, text string, arguments ...string) {
	m.t.Helper()
	got, stdout, stderr := m.run(arguments...)
	if got != code || !strings.Contains(stdout+stderr, text) {
		m.t.Fatalf("%v should exit with %d and say %q, but exits with %d:\n%s%s", arguments, code, text, got, stdout, stderr)
	}
}

func (m *member) metric(name string) (value float64) {
	response := must(http.Get("http://" + m.http + "/metrics"))
	defer response.Body.Close()
	defer io.Copy(io.Discard, response.Body)
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if text, ok := strings.CutPrefix(lines.Text(), "reknit_"+name+" "); ok {
			must(fmt.Sscan(text, &value))
			return value
		}
	}
	panic("there is no metric " + name)
}

func (m *member) kill() {
	if m.process != nil {
		m.process.Process.Kill()
		m.process.Wait()
		m.process = nil
	}
}

func (m *member) pause()  { check(m.process.Process.Signal(syscall.SIGSTOP)) }
func (m *member) resume() { check(m.process.Process.Signal(syscall.SIGCONT)) }

// copyState copies the member's guardian folder under a name, as a backup tool would.
func (m *member) copyState(name string) {
	if m.process != nil {
		m.pause()
		defer m.resume()
	}
	await(m.t, "a copy", func() bool {
		check(os.RemoveAll(m.dir + "." + name))
		return exec.Command("cp", "-a", filepath.Join(m.dir, "guardian"), m.dir+"."+name).Run() == nil
	})
}

// restoreState kills the member, and puts that copy back.
func (m *member) restoreState(name string) {
	m.kill()
	check(os.RemoveAll(filepath.Join(m.dir, "guardian")))
	check(exec.Command("cp", "-a", m.dir+"."+name, filepath.Join(m.dir, "guardian")).Run())
}

// nodeAddress gives an address for a node to listen on for its signer.
func (r *roster) nodeAddress(scheme string) string {
	if scheme == "tcp" {
		return "tcp://" + freeAddress()
	}
	r.made++
	return fmt.Sprintf("unix://%s/%d.sock", r.dir, r.made)
}

// listen is a node's end of the protocol.
func listen(t testing.TB, address string) *comet.RetrySignerClient {
	client := must(comet.NewSignerClient(must(comet.NewSignerListener(address, quiet)), chainID))
	t.Cleanup(func() { client.Close() })
	// As CometBFT's node sets it up.
	return comet.NewRetrySignerClient(client, 50, 100*time.Millisecond)
}

// serve has the coordinator sign for a new node, from its next start.
func (r *roster) serve(coordinator *member, scheme string) *comet.RetrySignerClient {
	address := r.nodeAddress(scheme)
	coordinator.privval = append(coordinator.privval, address)
	return listen(r.t, address)
}
