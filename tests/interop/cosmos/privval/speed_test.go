package privval

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cometbft/cometbft/crypto/ed25519"
	comet "github.com/cometbft/cometbft/privval"
	"github.com/cometbft/cometbft/types"
)

// fileSigner is CometBFT's own signer behind its socket server.
func fileSigner(r *roster) types.PrivValidator {
	address := r.nodeAddress("tcp")
	node := listen(r.t, address)
	dial := comet.DialTCPFn(strings.TrimPrefix(address, "tcp://"), patience, ed25519.GenPrivKey())
	signer := comet.GenFilePV("", filepath.Join(r.dir, "state.json"))
	server := comet.NewSignerServer(comet.NewSignerDialerEndpoint(quiet, dial), chainID, signer)
	check(server.Start())
	r.t.Cleanup(func() { server.Stop() })
	return node
}

// Each round times a prevote, and a precommit with its extension, on both signers in turn.
func BenchmarkSigning(b *testing.B) {
	for _, setup := range []struct {
		name      string
		roundTrip time.Duration
		fault     func(*member)
	}{
		{"loopback", 0, nil},
		{"one-killed", 0, (*member).kill},
		{"one-hangs", 0, (*member).pause},
		{"40ms", 40 * time.Millisecond, nil},
	} {
		b.Run(setup.name, func(b *testing.B) {
			r := found(b, 4, 1)
			r.relayed, r.delay = setup.roundTrip > 0, setup.roundTrip/2
			signers := map[string]types.PrivValidator{"reknit": r.serve(r.coordinators[0], "tcp")}
			r.keygen()
			signers["file"] = fileSigner(r)
			for _, signer := range signers {
				must(signer.GetPubKey())
			}
			if setup.fault != nil {
				setup.fault(r.guardians[0])
			}
			times := map[string][]time.Duration{}
			for height := int64(1); b.Loop(); height++ {
				for _, request := range []request{prevote(height, 1), precommit(height, 1)} {
					for name, signer := range signers {
						began := time.Now()
						check(request.ask(signer).err)
						label := name + "-" + strings.ToLower(strings.TrimPrefix(request.kind.String(), "SIGNED_MSG_TYPE_"))
						times[label] = append(times[label], time.Since(began))
					}
				}
			}
			for label, all := range times {
				slices.Sort(all)
				b.ReportMetric(all[len(all)/2].Seconds()*1000, label+"-p50-ms")
				b.ReportMetric(all[len(all)*99/100].Seconds()*1000, label+"-p99-ms")
			}
		})
	}
}
