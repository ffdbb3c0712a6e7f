//! Lists and changes ACLs and users.

use super::Admin;
use crate::metadata::acl::{Acl, AclFilter};
use crate::metadata::{UserChange, Users};
use crate::security::Action;
use crate::types::{ErrorCode, Principal, Refusal};

impl Admin {
    pub fn acls(&self, principal: &Principal, filter: &AclFilter) -> Result<Vec<Acl>, Refusal> {
        self.check_acls(principal, Action::DescribeAcls)?;
        Ok(self.image().acls().matching(filter).cloned().collect())
    }

    /// One that exists already is no error.
    pub async fn add_acls(
        &self,
        principal: &Principal,
        acls: Vec<Acl>,
    ) -> Vec<Result<(), Refusal>> {
        match self.check_acls(principal, Action::ChangeAcls) {
            Ok(()) => self.controller.add_acls(acls).await,
            Err(refusal) => vec![Err(refusal); acls.len()],
        }
    }

    /// Gives what each filter has removed.
    pub async fn remove_acls(
        &self,
        principal: &Principal,
        filters: Vec<AclFilter>,
    ) -> Vec<Result<Vec<Acl>, Refusal>> {
        match self.check_acls(principal, Action::ChangeAcls) {
            Ok(()) => self.controller.remove_acls(filters).await,
            Err(refusal) => vec![Err(refusal); filters.len()],
        }
    }

    /// Those that are stored.
    pub fn users(&self, principal: &Principal) -> Result<Users, Refusal> {
        self.authorizer
            .check_cluster(principal, Action::DescribeUsers)?;
        Ok(self.image().users().clone())
    }

    pub async fn change_users(
        &self,
        principal: &Principal,
        changes: Vec<UserChange>,
    ) -> Vec<Result<(), Refusal>> {
        match self
            .authorizer
            .check_cluster(principal, Action::ChangeUsers)
        {
            Ok(()) => self.controller.change_users(changes).await,
            Err(code) => vec![Err(code.into()); changes.len()],
        }
    }

    /// An ACL that is not enforced would promise what is not so.
    fn check_acls(&self, principal: &Principal, action: Action) -> Result<(), Refusal> {
        if !self.authorizer.is_on() {
            let message = "This node enforces no ACLs: no listener asks for a login or a \
                           certificate, and authorizer.class.name is unset.";
            return Err(Refusal::new(ErrorCode::SecurityDisabled, message));
        }
        Ok(self.authorizer.check_cluster(principal, action)?)
    }
}
