package interop

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/core/rawdb"
)

// behindProxy puts `meddle` in front of a geth's JSON-RPC. It sees each request with its number,
// and either answers it or returns false to pass it on.
func behindProxy(t *testing.T, g *geth, meddle func(n int64, body []byte, w http.ResponseWriter) bool) *geth {
	var count atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(g.rpcURL)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		if !meddle(count.Add(1), body, w) {
			proxy.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	proxied := *g
	proxied.rpcURL = server.URL
	return &proxied
}

// isLargeBatch is first true a few levels into a walk.
func isLargeBatch(body []byte) bool {
	return bytes.Count(body, []byte("debug_dbGet")) > 50
}

func TestRepairCopesWithItsEndpoint(t *testing.T) {
	stopped, lost := patientWith(t, rawdb.PathScheme, widespread)
	patient := stopped.copy(t).start()
	peer := []string{"--peer", gethAt(t, rawdb.PathScheme, patientHeight).start().enode.URLv4()}
	refuses := func(t *testing.T, g *geth, words ...string) {
		r := newRepair(t, g, "patch")
		contains(t, r.start(peer...).exits(1).stderr.String(), words...)
		r.hasNoPatch()
	}
	mends := func(r repairRun) report {
		defer r.hasPatch(lost)
		return r.ends(0, "patched", peer...)
	}

	t.Run("no debug API", func(t *testing.T) {
		refuses(t, stopped.copy(t).start("--http.api", "eth"), "debug_dbGet", "--http.api eth,debug")
	})
	t.Run("still syncing", func(t *testing.T) {
		refuses(t, behindProxy(t, patient, func(_ int64, body []byte, w http.ResponseWriter) bool {
			if bytes.Contains(body, []byte("eth_syncing")) {
				fmt.Fprint(w, `{"id":0,"result":{"currentBlock":"0x8c","highestBlock":"0xffff"}}`)
				return true
			}
			return false
		}), "still syncing")
	})
	t.Run("blocks imported meanwhile", func(t *testing.T) {
		g, blocks := gethAt(t, rawdb.PathScheme, patientHeight), testChain().export(t, patientHeight, patientHeight+5)
		g.start("--cache.gc", "0")
		var imported atomic.Bool
		refuses(t, behindProxy(t, g, func(_ int64, body []byte, _ http.ResponseWriter) bool {
			if isLargeBatch(body) && !imported.Swap(true) {
				g.importLive(blocks)
			}
			return false
		}), "moved on", "--maxpeers 0")
	})
	t.Run("small batches", func(t *testing.T) {
		g := stopped.copy(t).start("--rpc.batch-request-limit", "100", "--rpc.batch-response-max-size", "20000")
		mends(newRepair(t, g, "patch"))
	})
	t.Run("rate limits and dropped connections", func(t *testing.T) {
		mends(newRepair(t, behindProxy(t, patient, func(n int64, _ []byte, w http.ResponseWriter) bool {
			switch n % 12 {
			case 2:
				w.WriteHeader(http.StatusTooManyRequests)
			case 6:
				fmt.Fprint(w, `{"id":null,"error":{"code":-32005,"message":"limit exceeded"}}`)
			case 10:
				panic(http.ErrAbortHandler)
			default:
				return false
			}
			return true
		}), "patch"))
	})
	t.Run("a failed read is no hole, and loses no progress", func(t *testing.T) {
		r := newRepair(t, behindProxy(t, patient, func(_ int64, body []byte, w http.ResponseWriter) bool {
			if !isLargeBatch(body) {
				return false
			}
			for id, separator := 0, "["; id < bytes.Count(body, []byte("debug_dbGet")); id, separator = id+1, "," {
				fmt.Fprintf(w, `%s{"id":%d,"error":{"code":-32000,"message":"input/output error"}}`, separator, id)
			}
			fmt.Fprint(w, "]")
			return true
		}), "patch")
		contains(t, r.start(peer...).exits(1).stderr.String(), "could not read", "input/output error")
		r.hasNoPatch()
		r.patient = patient
		equal(t, "resumed", mends(r).Resumed, true)
	})
	t.Run("an interruption loses no progress", func(t *testing.T) {
		r := newRepair(t, behindProxy(t, patient, func(_ int64, body []byte, w http.ResponseWriter) bool {
			if isLargeBatch(body) {
				w.WriteHeader(http.StatusTooManyRequests)
			}
			return isLargeBatch(body)
		}), "patch")
		stuck := r.start(peer...)
		stuck.logged("limits our rate")
		stuck.interrupt()
		r.patient = patient
		equal(t, "resumed", mends(r).Resumed, true)
	})
}
