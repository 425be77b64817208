package guard

import (
	"slices"

	"github.com/tidwall/gjson"
	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/limits"
)

// staleLaps is how many laps in a row may end without a new projection.
const staleLaps = 2

// Project judges one lap of a cycle by the state that the workflow or the adapter says matters.
// New talk and new results do not excuse a projection that stands still.
func (m *Memory) Project(number int, projection []byte, l limits.Limits) Judgement {
	key := uint32(xxh3.Hash(projection))
	if len(projection) <= largestProjection && gjson.ValidBytes(projection) {
		key = uint32(stateHash(gjson.ParseBytes(projection), 0))
	}
	if !slices.Contains(m.states, key) {
		m.states, m.laps = appendBounded(m.states, keptStates, key), nil
		m.endStall()
		return Judgement{Progress: true, Advanced: true}
	}
	m.laps = appendBounded(m.laps, keptSteps, number)
	if l.NoProgress == 0 || len(m.laps) < staleLaps {
		return Judgement{}
	}
	return Judgement{Trip: projectionTrip(m.laps)}
}

// largestProjection is the size past which a projection is compared byte for byte.
const largestProjection = 1 << 20

// stateHash hashes a JSON value, with each list as a set. The exception is an outermost list that
// holds only lists: "[record.evidence, record.open]" names two fields, and moving an item between them is a change.
func stateHash(v gjson.Result, depth int) uint64 {
	switch {
	case v.Type == gjson.String:
		return mix(uint64(v.Type), xxh3.HashString(v.Str))
	case v.Type != gjson.JSON || depth == deepestValue:
		return xxh3.HashString(v.Raw)
	}
	var members []uint64
	fields := depth == 0 && v.IsArray()
	v.ForEach(func(key, member gjson.Result) bool {
		members = append(members, mix(xxh3.HashString(key.Str), stateHash(member, depth+1)))
		fields = fields && member.IsArray()
		return true
	})
	if !fields {
		slices.Sort(members)
		members = slices.Compact(members)
	}
	hash := uint64(v.Raw[0])
	for _, member := range members {
		hash = mix(hash, member)
	}
	return hash
}
