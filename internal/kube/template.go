package kube

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// template is what the user adds to each Pod. It has no field with which a Pod could leave the restricted standard.
type template struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Metadata   templateMetadata
	Spec       placement
}

type templateMetadata struct{ Labels, Annotations map[string]string }

// placement says where a Pod may run, and how its node gets the image.
type placement struct {
	NodeSelector      map[string]string `json:"nodeSelector,omitempty" yaml:"nodeSelector"`
	Tolerations       []toleration      `json:"tolerations,omitempty"`
	ImagePullSecrets  []secretName      `json:"imagePullSecrets,omitempty" yaml:"imagePullSecrets"`
	PriorityClassName string            `json:"priorityClassName,omitempty" yaml:"priorityClassName"`
}

type toleration struct {
	Key               string `json:"key,omitempty"`
	Operator          string `json:"operator,omitempty"`
	Value             string `json:"value,omitempty"`
	Effect            string `json:"effect,omitempty"`
	TolerationSeconds *int64 `json:"tolerationSeconds,omitempty" yaml:"tolerationSeconds"`
}

type secretName struct {
	Name string `json:"name"`
}

// readTemplate returns an empty template for an empty path.
func readTemplate(path string) (t template, err error) {
	if path == "" {
		return t, nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return t, ui.Usage("cannot read the Pod template: %w", err).Hint("check --pod-template")
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	if err = decoder.Decode(&t); err == nil && decoder.Decode(new(yaml.Node)) == nil {
		err = errors.New("it has more than one document")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return t, ui.Usage("%s: %w", path, err).
			Hint("a template can have labels and annotations under metadata, and nodeSelector, tolerations, imagePullSecrets and priorityClassName under spec")
	}
	return t, nil
}
