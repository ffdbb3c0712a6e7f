use futures_util::FutureExt;

use super::*;

#[test]
fn the_oldest_and_the_newest_claim_take_turns() {
    let share = Share::new(1);
    let mut held = share.try_lease(1);
    let mut claims: Vec<_> = (0..5).map(|number| (number, share.claim(1))).collect();
    drop(claims.remove(1));
    for want in [0, 4, 2, 3] {
        drop(held.take());
        claims.retain_mut(|(number, claim)| {
            let Some(lease) = claim.now_or_never() else {
                return true;
            };
            assert_eq!(*number, want);
            held = Some(lease);
            false
        });
        assert!(held.is_some());
    }
    drop(held);
    assert_eq!(share.used(), 0);
}

#[test]
fn only_the_longest_stalled_are_evicted_and_only_for_a_claim() {
    let share = Share::new(40);
    let mut leases = [(); 4].map(|()| share.try_lease(10));
    let holders = [(); 4].map(|()| CancellationToken::new());
    let evicted = || holders.each_ref().map(CancellationToken::is_cancelled);
    for at in [2, 3, 0, 1] {
        leases[at].as_mut().unwrap().stall(&holders[at]);
    }
    leases[2].as_mut().unwrap().resume();
    assert_eq!(evicted(), [false; 4]);

    let mut claim = share.claim(15);
    leases[3] = None;
    assert_eq!(evicted(), [true, false, false, true]);
    assert!((&mut claim).now_or_never().is_none());
    assert!(share.try_lease(1).is_none(), "it would jump the queue");
    leases[0] = None;
    assert_eq!(claim.now_or_never().unwrap().amount(), 15);
}

#[test]
fn an_overdraft_evicts_the_stalled_and_has_a_limit_too() {
    let share = Share::new(10);
    let holder = CancellationToken::new();
    let mut first = share.overdraw(9).unwrap();
    first.stall(&holder);
    let _second = share.overdraw(6).unwrap();
    assert!(holder.is_cancelled());
    assert!(share.overdraw(1).is_none());
}
