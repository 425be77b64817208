package workflow

import "slices"

// checkWriters refuses a field without a reducer that two runs could write at once, since one write would be lost.
func (p *parser) checkWriters() {
	const fix = "give record.%s a reducer (append, union, sum, min or max)"
	replaced := map[*Agent]map[string]string{}
	for _, agent := range p.Agents {
		replaced[agent] = p.replacedFrom(agent)
	}
	for _, agent := range p.Agents {
		for i, name := range agent.Delegates {
			for field, writer := range replaced[p.Agents[name]] {
				p.fail(item(agent.path()+".delegates", i), "delegates of %s run at once, and agent %s among them writes %s; "+fix, agent.Name, writer, field, field)
			}
		}
	}
	for _, step := range p.Steps {
		first := map[string]string{}
		for _, branch := range step.Parallel {
			for field := range replaced[branch.Agent] {
				if other, taken := first[field]; taken {
					p.fail(branch.path, "branches %s and %s run at once, and both write %s; "+fix, other, branch.ID, field, field)
				} else {
					first[field] = branch.ID
				}
			}
		}
	}
}

// replacedFrom maps each field without a reducer to the agent that writes it, among start and all it can hand off to.
// Their delegates need no look: whatever a delegate writes must have a reducer.
func (p *parser) replacedFrom(start *Agent) map[string]string {
	writers := map[string]string{}
	for _, agent := range p.reachedFrom(start, func(a *Agent) []string { return a.Handoffs }) {
		for _, name := range agent.Writes {
			if field := p.Record[name]; field != nil && field.Reducer == "" {
				writers[name] = agent.Name
			}
		}
	}
	return writers
}

// reachedFrom lists start and every agent that those edges lead to.
func (p *parser) reachedFrom(start *Agent, edges func(*Agent) []string) []*Agent {
	reached := []*Agent{start}
	for i := 0; i < len(reached); i++ {
		for _, name := range edges(reached[i]) {
			if next := p.Agents[name]; next != nil && !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
		}
	}
	return reached
}
