package kube

import (
	"context"
	"slices"
	"strings"

	"agentbox/internal/ui"
)

const acceptHint = "or add --accept-open-network to accept that a task can bypass the gateway"

// startScript waits for the result of the check in files.sh, and lets the box begin if that allows it or the second argument is "any".
const startScript = `
if [ "$2" != any ]; then
	until [ -e "$1/reached" ]; do sleep 0.05; done
	[ ! -s "$1/reached" ] || exec cat "$1/reached"
fi
: >"$1/start" && echo started`

// start lets the box of a Pod that has been created begin.
func (c *cluster) start(ctx context.Context, podName string) error {
	allowed := "none"
	if c.AcceptOpenNetwork {
		allowed = "any"
	}
	var answer strings.Builder
	err := c.exec(ctx, podName, filesContainer, []string{"/bin/sh", "-c", startScript, "start", marksDir, allowed}, nil, &answer)
	switch reached := strings.TrimSpace(answer.String()); {
	case err != nil || reached == "started":
		return err
	case reached == "":
		return temporary(ui.Fail("the connection to Pod %s ended before the task started", podName))
	default:
		return ui.Fail("%s does not enforce the Pod's NetworkPolicy: the Pod can connect to %.200s", c.Context, reached).
			Hint("use a cluster whose network plugin enforces policies, %s", acceptHint)
	}
}

// checkOtherPolicies refuses a namespace in which another policy lets the Pod out. Policies add up, and the check from inside the Pod
// cannot try every address.
func (c *cluster) checkOtherPolicies(ctx context.Context, labels map[string]string) error {
	if c.AcceptOpenNetwork {
		return nil
	}
	policies, err := list[networkPolicy](ctx, c.kubectl, c.policiesPath())
	for _, policy := range policies {
		if policy.letsOut(labels) {
			return ui.Fail("the NetworkPolicy %s in %s would let the Pod bypass the gateway", policy.Metadata.Name, c.Place()).
				Hint("use another --namespace, or have that policy leave out Pods with the label %s=agentbox; %s", managedByLabel, acceptHint)
		}
	}
	return err
}

func (n networkPolicy) letsOut(labels map[string]string) bool {
	return len(n.Spec.Egress) > 0 && slices.Contains(n.Spec.PolicyTypes, "Egress") && n.Spec.PodSelector.matches(labels)
}

func (s labelSelector) matches(labels map[string]string) bool {
	for key, wanted := range s.MatchLabels {
		if value, has := labels[key]; !has || value != wanted {
			return false
		}
	}
	return !slices.ContainsFunc(s.MatchExpressions, func(e labelExpression) bool { return !e.matches(labels) })
}

// matches is true for an operator that it does not know, so that such a policy counts.
func (e labelExpression) matches(labels map[string]string) bool {
	value, has := labels[e.Key]
	isListed := has && slices.Contains(e.Values, value)
	switch e.Operator {
	case "In":
		return isListed
	case "NotIn":
		return !isListed
	case "Exists":
		return has
	case "DoesNotExist":
		return !has
	}
	return true
}
