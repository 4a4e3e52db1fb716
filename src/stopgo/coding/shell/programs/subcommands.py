"""The options that can stand before a subcommand and take a value, which must not be mistaken for it."""

from stopgo.coding.shell.invocation import Program
from stopgo.coding.shell.options import Syntax
from stopgo.coding.shell.programs import containers
from stopgo.coding.shell.programs.forges import forge

_VALUED = {
    "gh glab": "-R --repo -X --method -H --header -f --raw-field -F --field -q --jq --input --hostname -b --body "
    "--body-file -t --title",
    "make gmake": "-C --directory -f --file --makefile -I -o -W",
    "cargo": "-Z -C --color --config --manifest-path -p --package --features --target --registry",
    "docker docker-compose podman podman-compose nerdctl": "-H --host -c --context --config -l --log-level -f --file "
    "--project-name --profile",
    "kubectl oc": "-n --namespace --context --cluster --kubeconfig --user -s --server --token --as --as-group "
    "--request-timeout -v -f --filename -l --selector -o --output",
    "helm": "-n --namespace --kube-context --kubeconfig --registry-config --repository-config",
    "aws": "--profile --region --output --endpoint-url --query --color --ca-bundle --cli-read-timeout",
    "gcloud gsutil bq": "--project --account --configuration --format --verbosity --zone --region",
    "az": "--subscription -g --resource-group -n --name -o --output --query",
    "pulumi": "-C --cwd -s --stack --color -v --verbose",
    "cdk aws-cdk sam serverless sls": "-a --app -c --context --profile --region --stage",
    "twine gem flit": "-r --repository --config-file",
    "mvn mvnw gradle gradlew": "-f --file -s --settings -P -pl -p --project-dir -x",
    "redis-cli valkey-cli": "-h -p -a -n -u -s --user --pass",
    "stopgo": "--policy --as --reason --principal --run --task --group --host --port --tools",
}


_HANDLERS = {**containers.HANDLERS, "gh": forge, "glab": forge}

PROGRAMS = {
    name: Program(Syntax(valued, abbreviates=False), _HANDLERS.get(name))
    for names, valued in _VALUED.items()
    for name in names.split()
}
PROGRAMS |= dict.fromkeys(
    ("terraform", "tofu", "terragrunt", "go", "java", "dotnet"),
    Program(
        Syntax("-C -var -var-file -target --working-dir --terragrunt-working-dir", abbreviates=False, combines=False)
    ),
)
