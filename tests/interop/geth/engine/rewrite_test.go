package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// After any damage, the engine opens the rewritten files and shows all that had survived.
func TestRewrite(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		o := newOriginal(t, e)
		for round := range *damageRounds {
			t.Run(fmt.Sprint(round), func(t *testing.T) {
				v := o.victim(t, round)
				switch round {
				case 0:
					v.flipEveryTable()
				case 1:
					v.remove(v.manifest())
				default:
					v.harmAtRandom()
					v.harmAtRandom()
				}
				r := openReader(t, v.dir)
				survivors := r.scan()
				r.ask("verify")
				isLogCut := slices.ContainsFunc(r.damage(), func(d damage) bool { return strings.HasSuffix(d.kind, "Log") })
				r.ask("rewrite")
				r.close()

				requireAgreement(t, e, v.dir, v.workload)
				judge, err := e.open(v.dir, leastCache)
				check(t, err)
				defer judge.Close()
				keys := make([][]byte, v.keys)
				for id := range keys {
					keys[id] = keyOf(id)
				}
				requireLookups(t, judge, keys, toMap(iterate(t, judge, nil, nil, 1<<30)))
				check(t, judge.Compact(nil, nil))
				if !isLogCut {
					requireSame(t, "the compacted database", iterate(t, judge, nil, nil, 1<<30), survivors)
				}
			})
		}
	})
}
