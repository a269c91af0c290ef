package kube

import "time"

// These are the parts of Kubernetes' objects that agentbox writes or reads.

type metadata struct {
	Name            string            `json:"name,omitempty"`
	GenerateName    string            `json:"generateName,omitempty"`
	UID             string            `json:"uid,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	OwnerReferences []ownerReference  `json:"ownerReferences,omitempty"`
	// DeletionTimestamp is when the grace period of a deleted object ends.
	DeletionTimestamp          time.Time `json:"deletionTimestamp,omitzero"`
	DeletionGracePeriodSeconds int       `json:"deletionGracePeriodSeconds,omitempty"`
}

type objectType struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

type ownerReference struct {
	objectType
	Name string `json:"name"`
	UID  string `json:"uid"`
}

type pod struct {
	objectType
	Metadata metadata  `json:"metadata"`
	Spec     podSpec   `json:"spec"`
	Status   podStatus `json:"status,omitzero"`
}

type podSpec struct {
	placement
	Containers                    []container `json:"containers"`
	Volumes                       []volume    `json:"volumes"`
	RestartPolicy                 string      `json:"restartPolicy"`
	ActiveDeadlineSeconds         int64       `json:"activeDeadlineSeconds"`
	TerminationGracePeriodSeconds int         `json:"terminationGracePeriodSeconds"`
	AutomountServiceAccountToken  bool        `json:"automountServiceAccountToken"`
	EnableServiceLinks            bool        `json:"enableServiceLinks"`
	RuntimeClassName              string      `json:"runtimeClassName,omitempty"`
	SecurityContext               podSecurity `json:"securityContext"`
	NodeName                      string      `json:"nodeName,omitempty"`
}

type podSecurity struct {
	RunAsNonRoot   bool `json:"runAsNonRoot"`
	RunAsUser      int  `json:"runAsUser"`
	RunAsGroup     int  `json:"runAsGroup"`
	SeccompProfile struct {
		Type string `json:"type"`
	} `json:"seccompProfile"`
}

type container struct {
	Name            string            `json:"name"`
	Image           string            `json:"image"`
	Command         []string          `json:"command"`
	WorkingDir      string            `json:"workingDir"`
	Env             []variable        `json:"env,omitempty"`
	Stdin           bool              `json:"stdin,omitempty"`
	TTY             bool              `json:"tty,omitempty"`
	Resources       resources         `json:"resources"`
	VolumeMounts    []volumeMount     `json:"volumeMounts"`
	SecurityContext containerSecurity `json:"securityContext"`
}

type variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type resources struct {
	Requests amounts `json:"requests,omitzero"`
	Limits   amounts `json:"limits,omitzero"`
}

type amounts struct {
	CPU    string `json:"cpu,omitempty"`
	Memory string `json:"memory,omitempty"`
}

type containerSecurity struct {
	AllowPrivilegeEscalation bool `json:"allowPrivilegeEscalation"`
	ReadOnlyRootFilesystem   bool `json:"readOnlyRootFilesystem"`
	Capabilities             struct {
		Drop []string `json:"drop"`
	} `json:"capabilities"`
}

type volume struct {
	Name     string    `json:"name"`
	EmptyDir *emptyDir `json:"emptyDir"`
}

type emptyDir struct {
	Medium string `json:"medium,omitempty"`
}

type volumeMount struct {
	Name      string `json:"name"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
}

type podStatus struct {
	Phase string
	reason
	Conditions []struct {
		Type, Status string
		reason
	}
	ContainerStatuses []struct {
		Name  string
		State containerState
	}
}

// reason is how the cluster explains a state: by a fixed word, and by a sentence.
type reason struct{ Reason, Message string }

type containerState struct {
	Waiting, Terminated *reason
	Running             *struct{}
}

type networkPolicy struct {
	objectType
	Metadata metadata `json:"metadata"`
	Spec     struct {
		PodSelector labelSelector `json:"podSelector"`
		PolicyTypes []string      `json:"policyTypes"`
		// Only the number of rules matters, since each of them allows something.
		Egress []struct{} `json:"egress,omitempty"`
	} `json:"spec"`
}

type labelSelector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty"`
	MatchExpressions []labelExpression `json:"matchExpressions,omitempty"`
}

type labelExpression struct {
	Key, Operator string
	Values        []string
}

func (p *pod) state(container string) containerState {
	for _, status := range p.Status.ContainerStatuses {
		if status.Name == container {
			return status.State
		}
	}
	return containerState{}
}

// hasEnded is false for a container that is still to start. The box of a deleted Pod counts as ended at once, because a node
// reports nothing more of such a Pod until its grace period is over.
func (p *pod) hasEnded(container string) bool {
	isEvicted := container == boxContainer && !p.Metadata.DeletionTimestamp.IsZero()
	return isEvicted || p.state(container).Terminated != nil || p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded"
}

// isGone is true for a Pod that agentbox has removed, or whose grace period is over. One on a lost node stays listed in that state.
func (p *pod) isGone() bool {
	deleted := p.Metadata.DeletionTimestamp
	return !deleted.IsZero() && (p.Metadata.DeletionGracePeriodSeconds <= removalGraceSeconds || time.Now().After(deleted))
}
