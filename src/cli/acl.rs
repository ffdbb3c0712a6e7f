//! `klamm acl`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand, ValueEnum};

use super::confirm::Confirmation;
use super::output::{self, Table, counted};
use crate::client::Cluster;
use crate::metadata::acl::{Acl, AclFilter, AddressRange, CLUSTER, WILDCARD};
use crate::metadata::acl::{Operation, Pattern, PatternFilter, Permission, ResourceType};
use crate::metadata::check_topic_name;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Let a user do something
    Allow(Rule),
    /// Forbid it, whatever else allows it
    Deny(Rule),
    /// List ACLs: all, a user's, or those that apply to some resources
    List {
        #[arg(value_name = "USER", value_parser = principal)]
        principal: Option<String>,
        #[command(flatten)]
        resources: Resources,
    },
    /// Remove a user's ACLs: all, or those for some operations or resources
    Remove {
        #[command(flatten)]
        rule: Rule,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

#[derive(Debug, Args)]
pub struct Rule {
    /// A user's name, a certificate's subject, or * for everybody
    #[arg(value_name = "USER", value_parser = principal)]
    principal: String,

    /// Each goes with the resources for which it has a meaning
    #[arg(value_name = "OPERATION")]
    operations: Vec<Operation>,

    #[command(flatten)]
    resources: Resources,

    /// Only from this address, or from a range such as 10.0.0.0/8
    #[arg(long, value_name = "ADDRESS", value_parser = host)]
    host: Option<String>,
}

#[derive(Debug, Args)]
pub struct Resources {
    /// A topic, or * for all; may be repeated
    #[arg(long, value_name = "NAME")]
    topic: Vec<String>,

    /// A group, or * for all; may be repeated
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,

    /// A transactional id, or * for all; may be repeated
    #[arg(long, value_name = "ID")]
    transactional_id: Vec<String>,

    /// The cluster itself
    #[arg(long)]
    cluster: bool,

    /// Take the names as prefixes
    #[arg(long)]
    prefix: bool,
}

pub async fn run(command: Command, cluster: Cluster, json: bool) -> Result<()> {
    let add = async |acls: Vec<Acl>| {
        cluster
            .retrying(|| cluster.add_acls(&acls))
            .await
            .map(|()| acls)
    };
    let (heading, acls) = match command {
        Command::Allow(rule) => ("In force:\n", add(rule.acls(Permission::Allow)?).await?),
        Command::Deny(rule) => ("In force:\n", add(rule.acls(Permission::Deny)?).await?),
        Command::List {
            principal,
            resources,
        } => {
            let mut filters = resources.filters(principal);
            (filters.iter_mut()).for_each(|filter| filter.pattern = PatternFilter::Match);
            ("", find(&cluster, &filters).await?)
        }
        Command::Remove { rule, confirmation } => {
            let mut acls = find(&cluster, &rule.resources.filters(Some(rule.principal))).await?;
            acls.retain(|acl| {
                (rule.operations.is_empty() || rule.operations.contains(&acl.operation))
                    && rule.host.as_deref().is_none_or(|host| host == &*acl.host)
            });
            ensure!(
                !acls.is_empty(),
                "there is no such ACL; `klamm acl list` shows those there are"
            );
            confirmation.ask(&format!("remove {}", counted(acls.len() as u64, "ACL")))?;
            cluster.retrying(|| cluster.remove_acls(&acls)).await?;
            ("Removed:\n", acls)
        }
    };
    match json {
        true => output::print_json(&acls)?,
        false => output::print(format_args!("{heading}{}", table(&acls)))?,
    }
    Ok(())
}

impl Rule {
    fn acls(&self, permission: Permission) -> Result<Vec<Acl>> {
        let named = self.resources.named();
        ensure!(
            !named.is_empty() && !self.operations.is_empty(),
            "give an operation and a resource, as in `alice read --topic orders --group billing`"
        );
        let mut acls = Vec::new();
        for (resource, pattern, name) in named {
            ensure!(
                pattern == Pattern::Literal || name != WILDCARD,
                "* stands for all only without --prefix"
            );
            ensure!(
                resource != ResourceType::Topic
                    || name == WILDCARD
                    || check_topic_name(name).is_ok(),
                "no topic can be named {name:?}; repeat --topic for several, or give the start of \
                 their names with --prefix"
            );
            let meant =
                |it: &&Operation| **it == Operation::All || resource.operations().contains(it);
            let before = acls.len();
            acls.extend(self.operations.iter().filter(meant).map(|&operation| Acl {
                resource,
                pattern,
                name: name.into(),
                principal: self.principal.as_str().into(),
                host: self.host.as_deref().unwrap_or(WILDCARD).into(),
                operation,
                permission,
            }));
            let known = Vec::from_iter(resource.operations().iter().map(word)).join(", ");
            ensure!(
                acls.len() > before,
                "the operations on a {} are {known}",
                word(&resource)
            );
        }
        for operation in &self.operations {
            let is_used = acls.iter().any(|acl| acl.operation == *operation);
            ensure!(
                is_used,
                "{} means nothing for these resources",
                word(operation)
            );
        }
        Ok(acls)
    }
}

impl Resources {
    fn named(&self) -> Vec<(ResourceType, Pattern, &str)> {
        let pattern = if self.prefix {
            Pattern::Prefixed
        } else {
            Pattern::Literal
        };
        let lists = [
            (ResourceType::Topic, &self.topic),
            (ResourceType::Group, &self.group),
            (ResourceType::TransactionalId, &self.transactional_id),
        ];
        let named = (lists.into_iter()).flat_map(|(resource, names)| {
            names.iter().map(move |it| (resource, pattern, it.as_str()))
        });
        let cluster = (ResourceType::Cluster, Pattern::Literal, CLUSTER);
        named.chain(self.cluster.then_some(cluster)).collect()
    }

    /// One for each resource, or else one for all.
    fn filters(&self, principal: Option<String>) -> Vec<AclFilter> {
        let any = AclFilter {
            principal,
            ..AclFilter::default()
        };
        let named = self
            .named()
            .into_iter()
            .map(|(resource, pattern, name)| AclFilter {
                resource: Some(resource),
                pattern: PatternFilter::Is(pattern),
                name: Some(name.to_owned()),
                ..any.clone()
            });
        let filters = Vec::from_iter(named);
        if filters.is_empty() {
            vec![any]
        } else {
            filters
        }
    }
}

async fn find(cluster: &Cluster, filters: &[AclFilter]) -> Result<Vec<Acl>> {
    let mut acls = Vec::new();
    for filter in filters {
        acls.extend(cluster.retrying(|| cluster.acls(filter)).await?);
    }
    acls.sort();
    acls.dedup();
    Ok(acls)
}

fn table(acls: &[Acl]) -> Table {
    let mut table = Table::new([
        &"PERMISSION",
        &"PRINCIPAL",
        &"OPERATION",
        &"RESOURCE",
        &"PATTERN",
        &"NAME",
        &"HOST",
    ]);
    for acl in acls {
        table.row([
            &word(&acl.permission),
            &acl.principal,
            &word(&acl.operation),
            &word(&acl.resource),
            &word(&acl.pattern),
            &acl.name,
            &acl.host,
        ]);
    }
    table
}

fn word(value: &impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("none is skipped");
    value.get_name().to_owned()
}

fn principal(text: &str) -> Result<String, &'static str> {
    match text.strip_prefix("User:").unwrap_or(text) {
        "" => Err("give a user's name"),
        name => Ok(format!("User:{name}")),
    }
}

fn host(text: &str) -> Result<String, &'static str> {
    match text == WILDCARD || AddressRange::parse(text).is_some() {
        true => Ok(text.to_owned()),
        false => Err("give an IP address, or a range such as 10.0.0.0/8"),
    }
}
