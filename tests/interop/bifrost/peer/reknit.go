package peer

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

func must[T any](value T, err error) T {
	check(err == nil, "%v", err)
	return value
}

func check(holds bool, format string, args ...any) {
	if !holds {
		panic(fmt.Sprintf(format, args...))
	}
}

// reknit is one data directory and config of the binary in $REKNIT_BIN.
type reknit struct{ dir string }

func newReknit(work, config string) reknit {
	dir := must(os.MkdirTemp(work, "reknit"))
	must(0, os.WriteFile(filepath.Join(dir, "config.toml"), []byte("[evidence]\n"+config), 0o600))
	return reknit{dir}
}

func (r reknit) command(args ...string) *exec.Cmd {
	global := []string{"--json", "--datadir", filepath.Join(r.dir, "data"), "--config", filepath.Join(r.dir, "config.toml")}
	command := exec.Command(os.Getenv("REKNIT_BIN"), append(global, args...)...)
	command.Env = append(os.Environ(), "RUST_LOG=warn")
	command.Stderr = os.Stderr
	return command
}

func (r reknit) result(args ...string) (result map[string]any) {
	must(0, json.Unmarshal(must(r.command(args...).Output()), &result))
	return result
}

func (r reknit) recover(peers ...Node) map[string]any {
	args := []string{"evidence", "recover"}
	for _, peer := range peers {
		args = append(args, "--peer", peer.Addr())
	}
	return r.result(args...)
}

func (r reknit) load(batches [][]byte) {
	file := filepath.Join(r.dir, "in.pb")
	must(0, os.WriteFile(file, join(batches...), 0o600))
	result := r.result("evidence", "import", file)
	check(result["rejected"] == 0.0, "import: %v", result)
}

func (r reknit) held() [][]byte {
	file := filepath.Join(r.dir, "out.pb")
	r.result("evidence", "export", file)
	return [][]byte{must(os.ReadFile(file))}
}

// run starts the node, and gives its address and the way to stop it.
func (r reknit) run(args ...string) (addr string, stop func()) {
	command := r.command(append([]string{"run", "--listen", "/ip4/127.0.0.1/tcp/0", "--http", "127.0.0.1:0"}, args...)...)
	stdout := must(command.StdoutPipe())
	must(0, command.Start())
	var started struct{ Listening []string }
	must(0, json.Unmarshal(must(bufio.NewReader(stdout).ReadBytes('\n')), &started))
	return started.Listening[0], func() {
		must(0, command.Process.Signal(syscall.SIGTERM))
		must(0, command.Wait())
	}
}

func idOf(addr string) string { return addr[strings.LastIndex(addr, "/")+1:] }
