apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sources.gitops-agent.dev
  annotations:
    gitops-agent.dev/release: 0.1.0
spec:
  group: gitops-agent.dev
  scope: Namespaced
  names:
    kind: Source
    listKind: SourceList
    plural: sources
    singular: source
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
    - name: Revision
      type: string
      jsonPath: .status.lastAppliedRevision
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Where to fetch manifests, how to render them and how to apply them.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
          spec:
            description: Where to fetch, how to render and how to apply.
            properties:
              git:
                description: A Git repository. Without a branch, tag or commit, the remote's HEAD is followed.
                properties:
                  url:
                    description: The repository's address.
                    minLength: 1
                    type: string
                  branch:
                    minLength: 1
                    type: string
                    description: Follow this branch.
                  tag:
                    minLength: 1
                    type: string
                    description: Follow this tag.
                  commit:
                    minLength: 1
                    type: string
                    description: Stay on this commit.
                required:
                - url
                type: object
                x-kubernetes-validations:
                - message: set at most one of branch, tag and commit
                  rule: '(has(self.branch) ? 1 : 0) + (has(self.tag) ? 1 : 0) + (has(self.commit) ? 1 : 0) <= 1'
              helmRepo:
                description: A chart in a Helm repository.
                properties:
                  url:
                    description: An index over HTTP(S), or an oci:// address.
                    minLength: 1
                    type: string
                  chart:
                    description: The chart's name.
                    minLength: 1
                    type: string
                  version:
                    minLength: 1
                    type: string
                    description: 'An exact version or a range. Default: the newest stable version.'
                required:
                - url
                - chart
                type: object
              oci:
                description: An artifact in an OCI registry. Without a tag, range or digest, the tag `latest` is followed.
                properties:
                  url:
                    description: The repository, as oci://host/repo.
                    minLength: 1
                    type: string
                  tag:
                    minLength: 1
                    type: string
                    description: Follow this tag.
                  semver:
                    minLength: 1
                    type: string
                    description: Follow the highest tag in this range.
                  digest:
                    minLength: 1
                    type: string
                    description: Stay on this manifest digest.
                  mediaType:
                    minLength: 1
                    type: string
                    description: Take the layer of this media type.
                required:
                - url
                type: object
                x-kubernetes-validations:
                - message: set at most one of tag, semver and digest
                  rule: '(has(self.tag) ? 1 : 0) + (has(self.semver) ? 1 : 0) + (has(self.digest) ? 1 : 0) <= 1'
              insecure:
                description: 'Speak plain HTTP to an oci:// registry. Default: false.'
                type: boolean
              path:
                description: 'The folder or file inside the artifact. Default: ..'
                type: string
              helm:
                description: Settings for a chart.
                properties:
                  releaseName:
                    maxLength: 53
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                    description: 'The release''s name. Default: the Source''s name.'
                  values:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: Values, on top of the chart's own.
                type: object
              targetNamespace:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                description: 'The namespace of objects that name none, and of the Helm release. Default: the Source''s namespace.'
              createNamespace:
                description: 'Create the target namespace if it is missing. It is never pruned. Default: false.'
                type: boolean
              timeout:
                description: 'How long fetching, rendering and each wait may take. Default: 5m.'
                pattern: ^(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ns|us|µs|ms|s|m|h))+$
                type: string
              wait:
                description: 'Wait for the objects to be healthy, and for pruned ones to be gone. Default: true.'
                type: boolean
              healthChecks:
                description: Health rules of your own.
                items:
                  properties:
                    group:
                      description: The API group; empty for the core group.
                      type: string
                    kind:
                      description: The kind that these expressions judge, in place of the built-in rules.
                      minLength: 1
                      type: string
                    ready:
                      description: 'CEL: true when the object is healthy.'
                      minLength: 1
                      type: string
                    failed:
                      minLength: 1
                      type: string
                      description: 'CEL: true when waiting longer is pointless.'
                  required:
                  - kind
                  - ready
                  type: object
                type: array
              prune:
                description: 'Delete what has left the render. Default: true.'
                type: boolean
              pruneGuard:
                description: 'Hold risky deletions until `agent approve`. Default: true.'
                type: boolean
              propagationPolicy:
                description: 'What a deletion does to the object''s dependents. Default: Background.'
                enum:
                - Background
                - Foreground
                - Orphan
                type: string
              deletionPolicy:
                description: 'What deleting the Source does to its objects. Default: Delete.'
                enum:
                - Delete
                - Orphan
                type: string
              force:
                description: 'Recreate objects whose immutable fields changed. Default: false.'
                type: boolean
              partial:
                description: 'Apply the valid objects even when others are invalid. The sync still fails, and prunes nothing. Default: false.'
                type: boolean
              selectors:
                description: Labels or annotations of your own that act as markers. An object matches when it has any one of the pairs.
                properties:
                  ignore:
                    additionalProperties:
                      type: string
                    description: 'Acts as `apply: ignore`.'
                    type: object
                  ifNotPresent:
                    additionalProperties:
                      type: string
                    description: 'Acts as `apply: if-not-present`.'
                    type: object
                  force:
                    additionalProperties:
                      type: string
                    description: 'Acts as `force: enabled`.'
                    type: object
                  keep:
                    additionalProperties:
                      type: string
                    description: 'Acts as `prune: disabled`.'
                    type: object
                type: object
              ignore:
                description: Fields that are set on creation and then left to others.
                items:
                  properties:
                    target:
                      description: Which objects. Each field is a glob, and one that is left out matches everything.
                      properties:
                        group:
                          type: string
                          description: The API group; empty for the core group.
                        kind:
                          minLength: 1
                          type: string
                          description: The kind.
                        name:
                          minLength: 1
                          type: string
                          description: The name.
                        namespace:
                          type: string
                          description: The namespace.
                      type: object
                    paths:
                      description: JSON pointers, such as /spec/replicas.
                      items:
                        pattern: ^(/([^/~]|~[01])+)+$
                        type: string
                      minItems: 1
                      type: array
                  required:
                  - paths
                  type: object
                type: array
              crds:
                description: What to do with the CustomResourceDefinitions in the render.
                properties:
                  policy:
                    description: 'Create and upgrade them, only create them, or leave them alone. Default: Apply.'
                    enum:
                    - Apply
                    - CreateOnly
                    - Skip
                    type: string
                  patterns:
                    items:
                      minLength: 1
                      type: string
                    type: array
                    description: 'Globs over group/Kind that choose which to install. Default: all.'
                type: object
              takeOver:
                description: What to clean from an object besides the traces of kubectl and Helm. Each entry is a glob.
                properties:
                  managers:
                    description: Field managers whose fields become the agent's, and go if the render lacks them.
                    items:
                      minLength: 1
                      type: string
                    type: array
                  labels:
                    description: Labels to remove, unless the render has them.
                    items:
                      minLength: 1
                      type: string
                    type: array
                  annotations:
                    description: Annotations to remove, unless the render has them.
                    items:
                      minLength: 1
                      type: string
                    type: array
                type: object
            type: object
            x-kubernetes-validations:
            - message: set exactly one of git, helmRepo and oci
              rule: '(has(self.git) ? 1 : 0) + (has(self.helmRepo) ? 1 : 0) + (has(self.oci) ? 1 : 0) == 1'
          status:
            description: What the agent last did.
            properties:
              state:
                enum:
                - Processing
                - Ready
                - Error
                - Deleting
                type: string
              observedGeneration:
                type: integer
                description: The generation that the last attempt worked on.
              lastAppliedRevision:
                type: string
                description: Set only after a whole, successful sync.
              lastAttemptedRevision:
                type: string
                description: The revision that the last attempt worked on.
              conditions:
                items:
                  properties:
                    type:
                      description: Ready, Stalled, Available, Progressing or Degraded.
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      format: date-time
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              heldDeletions:
                description: The first hundred deletions that wait for approval.
                items:
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    namespace:
                      type: string
                    name:
                      type: string
                    reason:
                      type: string
                  required:
                  - kind
                  - name
                  - reason
                  type: object
                type: array
              history:
                description: Recent attempts, newest first.
                items:
                  properties:
                    revision:
                      type: string
                    outcome:
                      enum:
                      - Succeeded
                      - Failed
                      type: string
                    reason:
                      type: string
                    time:
                      format: date-time
                      type: string
                    changes:
                      additionalProperties:
                        type: integer
                      description: How many objects got each action.
                      type: object
                    snapshot:
                      description: The digest of the render that was applied.
                      type: string
                  required:
                  - revision
                  - outcome
                  - reason
                  - time
                  type: object
                type: array
              snapshotDigest:
                type: string
                description: Vouches for the stored render that was last applied.
              recordDigest:
                type: string
                description: Vouches for the stored list of applied objects.
            type: object
            default:
              observedGeneration: -1
