//! A group's members by member id and by instance id, whatever its protocol.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::classic::Identity;
use crate::diagnosis::Process;
use crate::types::ErrorCode;

/// A member. Its ids must not change while it is on a [`Roster`].
pub trait Listed {
    fn id(&self) -> &Arc<str>;

    fn instance_id(&self) -> Option<&Arc<str>>;

    /// Its client id and host.
    fn client(&self) -> (&str, &str);

    fn process(&self) -> Process {
        let (client_id, host) = self.client();
        let instance_id = self.instance_id().map(|id| &**id);
        Process::new(self.id(), instance_id, client_id, host)
    }
}

#[derive(Debug)]
pub struct Roster<M> {
    by_id: BTreeMap<Arc<str>, M>,
    by_instance: BTreeMap<Arc<str>, Arc<str>>,
}

impl<M> Default for Roster<M> {
    fn default() -> Self {
        Self {
            by_id: BTreeMap::new(),
            by_instance: BTreeMap::new(),
        }
    }
}

impl<M: Listed> Roster<M> {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn ids(&self) -> Vec<Arc<str>> {
        self.by_id.keys().cloned().collect()
    }

    /// In order of member id.
    pub fn iter(&self) -> impl Iterator<Item = &M> {
        self.by_id.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut M> {
        self.by_id.values_mut()
    }

    pub fn get(&self, id: &str) -> Option<&M> {
        self.by_id.get(id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut M> {
        self.by_id.get_mut(id)
    }

    pub fn by_instance(&self, instance_id: &str) -> Option<&M> {
        self.by_id.get(self.by_instance.get(instance_id)?)
    }

    pub fn identify(&self, identity: Identity) -> Result<&M, ErrorCode> {
        let member = match identity.instance_id {
            Some(instance_id) => self.by_instance(instance_id),
            None => self.get(identity.member_id),
        };
        match member {
            Some(member) if &**member.id() == identity.member_id => Ok(member),
            Some(_) => Err(ErrorCode::FencedInstanceId),
            None => Err(ErrorCode::UnknownMemberId),
        }
    }

    /// Whom a LeaveGroup means. An operator removes a static member by its instance id alone.
    pub fn identify_leaver(&self, leaver: Identity) -> Result<Arc<str>, ErrorCode> {
        let member = match (leaver.member_id, leaver.instance_id) {
            ("", Some(id)) => self.by_instance(id).ok_or(ErrorCode::UnknownMemberId),
            _ => self.identify(leaver),
        };
        member.map(|member| member.id().clone())
    }

    pub fn insert(&mut self, member: M) {
        if let Some(instance_id) = member.instance_id() {
            (self.by_instance).insert(instance_id.clone(), member.id().clone());
        }
        self.by_id.insert(member.id().clone(), member);
    }

    pub fn remove(&mut self, id: &str) -> Option<M> {
        let member = self.by_id.remove(id)?;
        if let Some(instance_id) = member.instance_id() {
            self.by_instance.remove(instance_id);
        }
        Some(member)
    }
}
